{{- if .Values.monitoring.enabled }}
{{- $labels := merge (include "evitrail.labels" . | fromYaml) .Values.monitoring.labels }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ .Release.Name }}
  labels: {{ toJson $labels }}
spec:
  selector:
    matchLabels:
      {{- include "evitrail.labels" . | nindent 6 }}
      app.kubernetes.io/component: http
  podMetricsEndpoints:
    - port: http
      interval: 10s
      authorization:
        credentials: {name: {{ quote .Values.secret }}, key: EVITRAIL_METRICS_KEY}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ .Release.Name }}
  labels: {{ toJson $labels }}
spec: {{- .Files.Get "prometheus-alerts.yaml" | nindent 2 }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-dashboard
  labels:
    {{- include "evitrail.labels" . | nindent 4 }}
    grafana_dashboard: "1"
data:
  evitrail.json: | {{- .Files.Get "grafana-dashboard.json" | nindent 4 }}
{{- end }}
