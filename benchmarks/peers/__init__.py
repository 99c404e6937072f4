"""Other systems, each as its own docs wire it. They run in an environment of their own.

Each module has a `Peer` with `build(records, vectors, folder)`, `open(folder)`, `hybrid(query)` and
`reranked(query)`. `vectors` is None where embedding is being timed.
"""

EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"
RERANKER = "cross-encoder/ms-marco-MiniLM-L6-v2"
DEPTH, CANDIDATES, RRF_K = 100, 20, 60
