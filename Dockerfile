FROM python:3.11-slim

# The GPU image adds `torch`.
ARG EXTRAS=postgres,otel,mcp

# Reads scanned pages. Add `tesseract-ocr-deu` and the like for other languages than English.
RUN apt-get update \
    && apt-get install -y --no-install-recommends tesseract-ocr \
    && rm -rf /var/lib/apt/lists/*

WORKDIR /build
COPY pyproject.toml constraints.txt README.md ./
COPY contracts contracts
COPY workers workers
RUN pip install --no-cache-dir --constraint constraints.txt ".[${EXTRAS}]" \
    && useradd --create-home --uid 1000 evitrail \
    && install -d -o evitrail -m 700 /data /models

USER evitrail
WORKDIR /app
COPY topology.yaml ./
ENV EVITRAIL_HOME=/data EVITRAIL_MODELS=/models HF_HOME=/models/hub
CMD ["evitrail", "--help"]
