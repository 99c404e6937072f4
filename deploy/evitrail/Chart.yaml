apiVersion: v2
name: evitrail
description: Evitrail's workers and HTTP server, on your own Redis and PostgreSQL
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.27.0-0"
