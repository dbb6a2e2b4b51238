{{- with .Values.failure }}{{ fail . }}{{ end }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}
data:
  version: {{ .Chart.Version | quote }}
  {{- range $key, $value := .Values.show }}
  {{ $key }}: {{ toJson $value | quote }}
  {{- end }}
