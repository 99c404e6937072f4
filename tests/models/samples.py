"""Texts and model names that the tests share."""

from evitrail.model_settings import DEFAULT_EMBEDDER, DEFAULT_RERANKER

GRANITE = DEFAULT_EMBEDDER
MINILM = "sentence-transformers/all-MiniLM-L6-v2"
E5 = "intfloat/e5-small-v2"
RERANKER = DEFAULT_RERANKER

QUERIES = [
    "why does bread dough rise",
    "how do I renew an expired TLS certificate?",
    "what causes the tides",
]
PASSAGES = [
    "Yeast ferments the sugars in flour and releases carbon dioxide, which makes the dough rise.",
    "Gluten forms an elastic web when dough is kneaded, and it traps gas during proving.",
    "Soda bread needs no yeast: buttermilk reacts with bicarbonate as soon as they meet.",
    "Bake the loaf at 230 °C for half an hour, until it sounds hollow.",
    "Run `certbot renew` and reload nginx to replace a TLS certificate that has expired.",
    "Browsers show NET::ERR_CERT_DATE_INVALID when a site's certificate is out of date.",
    "A passport can be renewed by post up to nine months before it expires.",
    "def connect(host):\n    return ssl.create_default_context().wrap_socket(dial(host))",
    "The Moon's gravity pulls the oceans into two bulges, and the coast turns through both daily.",
    "Spring tides come when the Sun and the Moon are in line.",
    "The ferry can leave the harbour only at high tide.",
    "Die Gezeiten entstehen durch die Anziehung des Mondes. 潮汐是由月球引起的。",
]
# About 250 and 500 tokens: long enough for local attention to run in blocks.
LONG_PASSAGES = [" ".join(PASSAGES[:11]), " ".join(PASSAGES[10::-1] + PASSAGES[:10])]
PAIRS = [(query, passage) for query in QUERIES for passage in PASSAGES]
