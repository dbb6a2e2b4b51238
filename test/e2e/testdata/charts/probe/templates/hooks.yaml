{{- if .Values.badHook }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-hook
  annotations: {helm.sh/hook: "post-install,post-upgrade"}
data: {"not a key": ""}
{{- end }}
{{- if and .Values.hang (not (and .Values.hangOnce (lookup "batch/v1" "Job" .Release.Namespace .Values.hang))) }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ .Values.hang }}
  annotations: {helm.sh/hook: "post-install,post-upgrade"}
spec:
  suspend: true
  template:
    spec:
      restartPolicy: Never
      containers: [{name: never, image: localhost/never-runs}]
{{- end }}
{{- with .Values.farewell }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ . }}
  annotations: {helm.sh/hook: pre-delete}
{{- end }}
