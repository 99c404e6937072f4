"""A cross-encoder's head that is made of sentence-transformers' Dense and LayerNorm modules."""

from ..conventions import HeadModule
from .layers import Layers

# torch's default, which the module doesn't let a model change.
_EPSILON = 1e-5


def score(net: Layers, pooled: str, modules: list[HeadModule]) -> str:
    states = pooled
    for folder, activation in modules:
        if activation is None:
            states = net.norm(states, f"{folder}.norm", _EPSILON)
        else:
            states = net.graph.op(activation, net.exact(states, net.dense(f"{folder}.linear")))
    return states
