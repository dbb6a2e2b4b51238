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
      {{- if .Values.claim }}
      volumes: [{name: data, persistentVolumeClaim: {claimName: {{ .Release.Name }}}}]
      {{- end }}
      containers:
        - name: web
          image: {{ .Values.image }}
          env: [{name: ORIGIN, value: {{ .Values.show.origin | quote }}}]
          {{- if .Values.claim }}
          volumeMounts: [{name: data, mountPath: /data}]
          {{- end }}
{{- end }}
