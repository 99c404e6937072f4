"""OpenAI-compatible embeddings."""

from collections.abc import Sequence

import numpy as np
from msgspec import Struct

from evitrail.errors import Unavailable
from evitrail.model_settings import Endpoint

from ..batching import length_batches, run_batches
from ..protocols import Floats
from ..tokens import well_formed
from .service import Service, check_api

# Room for what the server's tokenizer adds.
SPECIAL_TOKENS = 2
# OpenAI takes 2,048 texts, but a self-hosted server can't embed that many within a timeout.
_BATCH_SIZES = {"openai": 128, "tei": 32}
# OpenAI's limit on a request's tokens, applied to bytes because a token is at least one.
_BATCH_BYTES = 300_000


class _Row(Struct):
    index: int
    embedding: list[float]


class _Reply(Struct):
    data: list[_Row]


class RemoteEncoder:
    def __init__(self, model: str, endpoint: Endpoint) -> None:
        check_api(endpoint, "embedder_endpoint", _BATCH_SIZES)
        self._model = model
        self._service = Service(endpoint, "/v1", "/embeddings")
        self._batch_size = endpoint.batch_size or _BATCH_SIZES[endpoint.api]
        self._known_dimension = 0

    @property
    def dimension(self) -> int:
        """Learned from the first reply, so a worker can start while its server is down."""
        return self._known_dimension or self._request(["dimension"]).shape[1]

    def embed(self, texts: Sequence[str]) -> Floats:
        # The API refuses an empty string.
        inputs = [well_formed(text) or " " for text in texts]
        sizes = [len(text.encode()) for text in inputs]
        batches = length_batches(sizes, _BATCH_BYTES, self._batch_size)
        return run_batches(lambda batch: self._request([inputs[i] for i in batch]), batches)

    def _request(self, texts: list[str]) -> Floats:
        request = {"model": self._model, "input": texts, "encoding_format": "float"}
        rows = sorted(self._service.post(request, _Reply).data, key=lambda row: row.index)
        self._service.check_indexes([row.index for row in rows], len(texts))
        self._known_dimension = self._known_dimension or len(rows[0].embedding)
        if not all(0 < len(row.embedding) == self._known_dimension for row in rows):
            raise Unavailable(f"{self._service.name} sent empty vectors or ones of several sizes")
        return np.array([row.embedding for row in rows], np.float32)
