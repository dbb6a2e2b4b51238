{{- if .Values.image }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}
spec:
  selector:
    matchLabels: {app: {{ .Release.Name }}, selector: {{ .Values.selector }}}
  template:
    metadata:
      labels: {app: {{ .Release.Name }}, selector: {{ .Values.selector }}}
    spec:
      terminationGracePeriodSeconds: 1
      containers:
        - name: web
          image: {{ .Values.image }}
          env: [{name: ORIGIN, value: {{ .Values.show.origin | quote }}}]
{{- end }}
