apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-topology
  labels: {{- include "evitrail.labels" . | nindent 4 }}
data:
  topology.yaml: | {{- include "evitrail.topology" . | nindent 4 }}
