#!/usr/bin/env bash
# Installs the programs that the tests run: Debian's where we may, and conda-forge's into .servers.
set -euo pipefail
cd "$(dirname "$0")/.."
PATH="$PATH:/usr/sbin:$PWD/.servers/bin:$(ls -d /usr/lib/postgresql/*/bin 2>/dev/null | tail -n 1 || true)"

missing() {
  for pair in "$@"; do
    command -v "${pair%%=*}" >/dev/null || echo "${pair#*=}"
  done
}

debian=$(missing redis-server=redis-server initdb=postgresql chromium=chromium node=nodejs ip=iproute2 openssl=openssl pgbouncer=pgbouncer tesseract=tesseract-ocr)
if [ -n "$debian" ] && command -v apt-get >/dev/null; then
  as_root=$([ "$(id -u)" = 0 ] || echo "sudo -n")
  if $as_root true 2>/dev/null; then
    $as_root apt-get update -qq
    # shellcheck disable=SC2086
    $as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq $debian >/dev/null
    PATH="$PATH:$(ls -d /usr/lib/postgresql/*/bin | tail -n 1)"
  fi
fi

conda=$(missing redis-server=redis-server initdb=postgresql node=nodejs valkey-server=valkey-server docker-compose=docker-compose llama-server=llama.cpp tesseract=tesseract weed=seaweedfs helm=kubernetes-helm prometheus=prometheus)
if [ -n "$conda" ] && command -v micromamba >/dev/null; then
  # shellcheck disable=SC2086
  micromamba "$([ -d .servers ] && echo install || echo create)" -y -q -p "$PWD/.servers" -c conda-forge $conda
fi

absent=$(missing redis-server=Redis initdb=PostgreSQL)
if [ -n "$absent" ]; then
  echo "The tests need $(echo $absent). Install it, or install micromamba and run this again." >&2
  exit 1
fi
