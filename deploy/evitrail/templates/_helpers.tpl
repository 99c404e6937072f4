{{- define "evitrail.labels" -}}
app.kubernetes.io/name: evitrail
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{/* Prometheus's `job` for this release, as the Operator names a PodMonitor's. */}}
{{- define "evitrail.job" -}}
{{ .Release.Namespace }}/{{ .Release.Name }}
{{- end }}

{{/* The user's topology, over what a pod needs. */}}
{{- define "evitrail.topology" -}}
{{- $stated := deepCopy .Values.topology }}
{{- range $section := list $stated $stated.workers $stated.corpus $stated.http }}
  {{- range $key, $_ := $section }}
    {{- if contains "." $key }}
      {{- fail (printf "topology: write %s as nested keys, so that the chart can read it" $key) }}
    {{- end }}
  {{- end }}
{{- end }}
{{- $service := printf "%s.%s" .Release.Name .Release.Namespace }}
{{- $hosts := list .Release.Name $service (print $service ".svc") (print $service ".svc.cluster.local") }}
{{- $keys := dict
  "operator" (dict "role" "operator" "env" "EVITRAIL_KEY")
  "prometheus" (dict "role" "metrics" "env" "EVITRAIL_METRICS_KEY") }}
{{- /* Without the shared claim this folder can't be made, so a label is refused rather than lost. */}}
{{- $http := dict "host" "0.0.0.0" "port" 8400 "keys" $keys "labels" "/shared/labels/labels.jsonl" }}
{{- $needed := dict "http" $http }}
{{- if .Values.sharedClaim }}
  {{- $_ := set $needed "corpus" (dict "snapshot_url" "/shared/snapshots") }}
{{- end }}
{{- $topology := mergeOverwrite $needed $stated }}
{{- $_ := set $topology.http "allowed_hosts" (concat $hosts (default list $topology.http.allowed_hosts)) }}
{{- toYaml $topology }}
{{- end }}

{{/* Each Deployment's pool by its name, with the `part` that it runs. A shard has its own. */}}
{{- define "evitrail.pools" -}}
{{- $custom := default dict .Values.topology.custom_retrievers }}
{{- $workers := merge (dict) (default dict .Values.topology.workers) $custom }}
{{- $found := dict }}
{{- range $name := concat (keys .Values.pools) (keys $custom) | uniq }}
  {{- $pool := deepCopy $.Values.defaults }}
  {{- range $key, $value := default dict (get $.Values.pools $name) }}
    {{- $_ := set $pool $key $value }}
  {{- end }}
  {{- $worker := default $name $pool.worker }}
  {{- $shards := dig $worker "shards" 1 $workers | int }}
  {{- $canGrow := and (ne $worker "http") (gt (int $pool.maxReplicas) (int $pool.replicas)) }}
  {{- $_ := set $pool "isAutoscaled" (and $canGrow (ne $.Values.autoscaling.prometheusUrl "")) }}
  {{- range $shard := until (ternary $shards 0 (gt (int $pool.replicas) 0)) }}
    {{- $ending := ternary (printf ".%d" $shard) "" (gt $shards 1) }}
    {{- $key := print $name $ending | replace "." "-" | replace "_" "-" }}
    {{- $_ := set $found $key (set (deepCopy $pool) "part" (print $worker $ending)) }}
  {{- end }}
{{- end }}
{{- toYaml $found }}
{{- end }}
