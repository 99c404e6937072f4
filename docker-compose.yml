# Three containers: Redis, the stages of a query, and ingest. See docs/operations.md.
#
#   docker compose up
#   docker compose up --scale rerank=2
#   docker compose --profile gpu up
#   EVITRAIL_KEY=… docker compose --profile http up
#
# Workers get every variable in a .env file beside this one, such as those that the topology's
# `key_env` and `env` name. That file never enters the image.

x-worker: &worker
  build: .
  restart: unless-stopped
  stop_grace_period: 30s
  depends_on:
    redis: {condition: service_healthy}
  env_file:
    - {path: .env, required: false}
  environment:
    # These outrank .env, whose values may be meant for commands on the host.
    EVITRAIL_REDIS_URL: redis://redis:6379
    EVITRAIL_URL: ""
    EVITRAIL_HOME: /data
    EVITRAIL_MODELS: /models
    HF_HOME: /models/hub
    # These come from the shell too.
    EVITRAIL_STORE_URL:
    EVITRAIL_KEY:
    OPENAI_API_KEY:
    COHERE_API_KEY:
    HF_TOKEN:
    HF_ENDPOINT:
    HF_HUB_OFFLINE:
    EVITRAIL_OTEL_DISABLED:
    EVITRAIL_OTEL_PASSAGES:
    OTEL_SDK_DISABLED:
    OTEL_SERVICE_NAME:
    OTEL_RESOURCE_ATTRIBUTES:
    OTEL_TRACES_EXPORTER:
    OTEL_TRACES_SAMPLER:
    OTEL_TRACES_SAMPLER_ARG:
    OTEL_EXPORTER_OTLP_ENDPOINT:
    OTEL_EXPORTER_OTLP_HEADERS:
    OTEL_EXPORTER_OTLP_PROTOCOL:
    OTEL_EXPORTER_OTLP_TRACES_ENDPOINT:
    OTEL_EXPORTER_OTLP_TRACES_HEADERS:
    OTEL_EXPORTER_OTLP_TRACES_PROTOCOL:
  volumes:
    - data:/data
    - models:/models
    - ./topology.yaml:/app/topology.yaml:ro

# The first start downloads the models.
x-check: &check
  interval: 15s
  timeout: 10s
  start_period: 5m

services:
  redis:
    image: redis:7.2-alpine
    command: [redis-server, --appendonly, "yes", --maxmemory-policy, noeviction]
    restart: unless-stopped
    ports: ["127.0.0.1:6379:6379"]
    volumes: ["redis:/data"]
    healthcheck: {test: [CMD, redis-cli, ping], interval: 2s}

  stages:
    <<: *worker
    command: [evitrail, worker, stages]
    healthcheck: {<<: *check, test: [CMD, evitrail, status, --ready, stages]}

  ingest:
    <<: *worker
    command: [evitrail, worker, ingest, collector]
    healthcheck: {<<: *check, test: [CMD, evitrail, status, --ready, ingest, collector]}

  # Each of these adds replicas of one pool, with `--scale NAME=N`.
  understanding:
    <<: *worker
    scale: 0
    command: [evitrail, worker, understanding]
    healthcheck: {<<: *check, test: [CMD, evitrail, status, --ready, understanding]}

  lexical:
    <<: *worker
    scale: 0
    command: [evitrail, worker, lexical]
    healthcheck: {<<: *check, test: [CMD, evitrail, status, --ready, lexical]}

  dense:
    <<: *worker
    scale: 0
    command: [evitrail, worker, dense]
    healthcheck: {<<: *check, test: [CMD, evitrail, status, --ready, dense]}

  feedback:
    <<: *worker
    scale: 0
    command: [evitrail, worker, feedback]
    healthcheck: {<<: *check, test: [CMD, evitrail, status, --ready, feedback]}

  fusion:
    <<: *worker
    scale: 0
    command: [evitrail, worker, fusion]
    healthcheck: {<<: *check, test: [CMD, evitrail, status, --ready, fusion]}

  rerank:
    <<: *worker
    scale: 0
    command: [evitrail, worker, rerank]
    healthcheck: {<<: *check, test: [CMD, evitrail, status, --ready, rerank]}

  selection:
    <<: *worker
    scale: 0
    command: [evitrail, worker, selection]
    healthcheck: {<<: *check, test: [CMD, evitrail, status, --ready, selection]}

  assembly:
    <<: *worker
    scale: 0
    command: [evitrail, worker, assembly]
    healthcheck: {<<: *check, test: [CMD, evitrail, status, --ready, assembly]}

  collector:
    <<: *worker
    scale: 0
    command: [evitrail, worker, collector]
    healthcheck: {<<: *check, test: [CMD, evitrail, status, --ready, collector]}

  # With `workers.rerank.replicas: 0` in topology.yaml, `stages` leaves all reranking to this.
  rerank-gpu:
    <<: *worker
    profiles: [gpu]
    build: {context: ., args: {EXTRAS: torch}}
    command: [evitrail, worker, rerank, --set, workers.rerank.device=cuda]
    healthcheck: {<<: *check, test: [CMD, evitrail, status, --ready, rerank]}
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, count: 1, capabilities: [gpu]}]

  http:
    <<: *worker
    profiles: [http]
    command: >-
      evitrail worker http --set http.host=0.0.0.0 --set http.allowed_hosts=http
      --set http.keys.operator.env=EVITRAIL_KEY --set http.keys.operator.role=operator
    ports: ["127.0.0.1:8400:8400"]
    healthcheck:
      <<: *check
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8400/health')"]

volumes:
  redis:
  data:
  models:
