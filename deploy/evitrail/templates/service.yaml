apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}
  labels: {{- include "evitrail.labels" . | nindent 4 }}
spec:
  selector:
    {{- include "evitrail.labels" . | nindent 4 }}
    app.kubernetes.io/component: http
  ports:
    - {name: http, port: 8400, targetPort: http}
