"""BERT, as an embedder or a cross-encoder."""

from .layers import Layers


def embed(net: Layers, pooling: str) -> str:
    states = _encode(net, first_only=pooling == "cls")
    return states if pooling == "cls" else net.mean(states)


def score(net: Layers) -> str:
    pooled = net.exact(_encode(net, first_only=True), net.dense("pooler.dense"))
    return net.exact(net.graph.op("Tanh", pooled), net.dense("classifier"))


def _encode(net: Layers, first_only: bool) -> str:
    states = _embeddings(net)
    depth = net.config["num_hidden_layers"]
    for layer in range(depth):
        # When only the first token is read, the last layer needs to compute no other.
        kept = 1 if first_only and layer == depth - 1 else None
        states = _attention(net, states, f"encoder.layer.{layer}.attention", kept)
        states = _feed_forward(net, states, f"encoder.layer.{layer}")
    return states


def _embeddings(net: Layers) -> str:
    graph = net.graph
    words, types, positions = (
        net.weights[f"embeddings.{kind}_embeddings.weight"]
        for kind in ("word", "token_type", "position")
    )
    states = graph.op("Add", graph.lookup(words, "ids"), graph.op("Gather", types, "types"))
    placed = graph.op("Slice", positions, [0], graph.op("Shape", "ids", start=1))
    return _add_and_norm(net, states, placed, "embeddings")


def _attention(net: Layers, states: str, name: str, kept: int | None) -> str:
    denses = [net.dense(f"{name}.self.{part}") for part in ("query", "key", "value")]
    mixed = net.attend(*net.query_key_value(states, denses, kept))
    [update] = net.project(mixed, net.dense(f"{name}.output.dense"))
    return _add_and_norm(net, net.graph.first_tokens(states, kept), update, f"{name}.output")


def _feed_forward(net: Layers, states: str, name: str) -> str:
    [wide] = net.project(states, net.dense(f"{name}.intermediate.dense"))
    active = net.activate(wide, net.config.get("hidden_act", "gelu"))
    [update] = net.project(active, net.dense(f"{name}.output.dense"))
    return _add_and_norm(net, states, update, f"{name}.output")


def _add_and_norm(net: Layers, states: str, update: str, name: str) -> str:
    epsilon = net.config.get("layer_norm_eps", 1e-12)
    return net.norm(net.graph.op("Add", states, update), f"{name}.LayerNorm", epsilon)
