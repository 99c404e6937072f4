{{- $topology := include "evitrail.topology" . }}
{{- range $name, $pool := include "evitrail.pools" . | fromYaml }}
{{- $labels := printf "%s\napp.kubernetes.io/component: %s" (include "evitrail.labels" $) $name }}
{{- $isHttp := eq $pool.part "http" }}
{{- $secrets := list "EVITRAIL_REDIS_URL" "EVITRAIL_STORE_URL" }}
{{- if $isHttp }}
  {{- $secrets = concat $secrets (list "EVITRAIL_KEY" "EVITRAIL_METRICS_KEY") }}
{{- end }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $.Release.Name }}-{{ $name }}
  labels: {{- $labels | nindent 4 }}
spec:
  {{- if not $pool.isAutoscaled }}
  replicas: {{ $pool.replicas }}
  {{- end }}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 25%}
  selector:
    matchLabels: {{- $labels | nindent 6 }}
  template:
    metadata:
      labels: {{- $labels | nindent 8 }}
      annotations:
        checksum/topology: {{ sha256sum $topology | quote }}
    spec:
      {{- with $.Values.serviceAccountName }}
      serviceAccountName: {{ quote . }}
      {{- end }}
      automountServiceAccountToken: false
      enableServiceLinks: false
      imagePullSecrets: {{ toJson $.Values.imagePullSecrets }}
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        fsGroup: 1000
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      nodeSelector: {{ toJson $pool.nodeSelector }}
      tolerations: {{ toJson $pool.tolerations }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- $labels | nindent 14 }}
      containers:
        - name: evitrail
          image: {{ default $.Values.image $pool.image | quote }}
          command:
            - evitrail
            - worker
            - {{ quote $pool.part }}
            {{- range $pool.settings }}
            - {{ print "--set=" . | quote }}
            {{- end }}
          workingDir: /app
          envFrom: {{ toJson $.Values.envFrom }}
          env:
            - {name: HOME, value: /tmp}
            {{- /* One by one, so that a pod without the store's URL doesn't start a store of its own. */}}
            {{- range $secrets }}
            - name: {{ . }}
              valueFrom:
                secretKeyRef: {name: {{ quote $.Values.secret }}, key: {{ . }}}
            {{- end }}
            {{- range $.Values.env }}
            - {{ toJson . }}
            {{- end }}
          resources: {{ toJson $pool.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          {{- $ready := dict "exec" (dict "command" (list "evitrail" "status" "--ready" $pool.part)) }}
          {{- $alive := dict "exec" (dict "command" (list "evitrail" "status" "--alive" $pool.part)) }}
          {{- $started := $ready }}
          {{- if $isHttp }}
          {{- /* Once started, a server stays in while workers are down: it answers 503, and has the metrics. */}}
          {{- $started = dict "httpGet" (dict "port" "http" "path" "/health") }}
          {{- $ready = dict "httpGet" (dict "port" "http" "path" "/static/icon.svg") }}
          {{- $alive = $ready }}
          ports:
            - {name: http, containerPort: {{ (fromYaml $topology).http.port }}}
          lifecycle:
            # The Service needs a moment to stop sending it requests.
            preStop:
              exec: {command: [sleep, "5"]}
          {{- end }}
          # A first start may download models and build indexes, for up to an hour.
          startupProbe:
            {{- toYaml $started | nindent 12 }}
            periodSeconds: 5
            timeoutSeconds: 15
            failureThreshold: 720
          readinessProbe:
            {{- toYaml $ready | nindent 12 }}
            periodSeconds: {{ ternary 5 30 $isHttp }}
            timeoutSeconds: 15
          livenessProbe:
            {{- toYaml $alive | nindent 12 }}
            periodSeconds: 30
            timeoutSeconds: 15
            failureThreshold: 3
          volumeMounts:
            # As a subPath it stays as it was, so a wrong new topology can't fail a running pod's probes.
            - {name: topology, mountPath: /app/topology.yaml, subPath: topology.yaml}
            - {name: scratch, mountPath: /data, subPath: data}
            - {name: scratch, mountPath: /tmp, subPath: tmp}
            {{- if $.Values.sharedClaim }}
            - {name: shared, mountPath: /models, subPath: models}
            - {name: shared, mountPath: /shared/snapshots, subPath: snapshots}
            - {name: shared, mountPath: /shared/labels, subPath: labels}
            {{- else }}
            - {name: scratch, mountPath: /models, subPath: models}
            {{- end }}
      volumes:
        - name: topology
          configMap: {name: {{ $.Release.Name }}-topology}
        - name: scratch
          emptyDir: {}
        {{- with $.Values.sharedClaim }}
        - name: shared
          persistentVolumeClaim: {claimName: {{ quote . }}}
        {{- end }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ $.Release.Name }}-{{ $name }}
  labels: {{- $labels | nindent 4 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- $labels | nindent 6 }}
{{- end }}
