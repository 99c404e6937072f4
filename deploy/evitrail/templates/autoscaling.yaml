{{- range $name, $pool := include "evitrail.pools" . | fromYaml }}
{{- if $pool.isAutoscaled }}
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: {{ $.Release.Name }}-{{ $name }}
  labels: {{- include "evitrail.labels" $ | nindent 4 }}
spec:
  scaleTargetRef:
    name: {{ $.Release.Name }}-{{ $name }}
  minReplicaCount: {{ $pool.replicas }}
  maxReplicaCount: {{ $pool.maxReplicas }}
  triggers:
    - type: prometheus
      metadata:
        serverAddress: {{ quote $.Values.autoscaling.prometheusUrl }}
        # Every HTTP server reports the same backlog, which covers all lanes.
        query: max(avg_over_time(evitrail_pool_backlog{job="{{ include "evitrail.job" $ }}",pool="{{ $pool.part }}"}[1m]))
        threshold: {{ quote $pool.backlog }}
        # Missing figures must not read as an empty backlog.
        ignoreNullValues: "false"
{{- end }}
{{- end }}
