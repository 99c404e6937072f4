"""Sliding-window attention whose cost grows with the length, not with its square.

Queries are cut into blocks, and each block attends to the stretch of keys within its reach.
"""

from typing import NamedTuple

from .layers import Layers

_BLOCK = 32
_HIDDEN = -1e9


class _Plan(NamedTuple):
    queries: str  # [blocks, block] token positions
    keys: str  # [blocks, stretch] token positions
    mask: str  # [blocks, 1, block, stretch]
    length: str  # [1]


class LocalAttention:
    def __init__(self, net: Layers, reach: int) -> None:
        self._net = net
        self._reach = reach
        # Layers of the same shape share one plan, computed once per run.
        self._plans: dict[int | None, _Plan] = {}

    def attend(self, query: str, key: str, value: str, kept: int | None) -> str:
        op = self._net.graph.op
        if kept not in self._plans:
            self._plans[kept] = self._plan(query, key)
        plan = self._plans[kept]
        sources = ((query, plan.queries), (key, plan.keys), (value, plan.keys))
        query, key, value = [op("Gather", op("Squeeze", states, [0]), at) for states, at in sources]
        mixed = self._net.attend(query, key, value, plan.mask)
        joined = op("Reshape", mixed, [1, -1, self._net.config["hidden_size"]])
        return op("Slice", joined, [0], plan.length, [1])

    def _plan(self, query: str, key: str) -> _Plan:
        op, reach = self._net.graph.op, self._reach
        length = op("Shape", query, start=1, end=2)
        query_count, key_count = op("Squeeze", length), op("Gather", op("Shape", key), 1)
        # A short sequence is cheaper as one block.
        short = op("LessOrEqual", key_count, 2 * (reach + _BLOCK))
        block = op("Where", short, query_count, op("Min", query_count, _BLOCK))
        stretch = op("Min", op("Add", block, 2 * reach), key_count)
        firsts = op("Unsqueeze", op("Range", 0, query_count, block), [1])
        # The last block repeats its last query, and stretches slide inwards at both ends.
        queries = op("Min", op("Add", firsts, op("Range", 0, block, 1)), op("Sub", query_count, 1))
        first_keys = op("Clip", op("Sub", firsts, reach), 0, op("Sub", key_count, stretch))
        keys = op("Add", first_keys, op("Range", 0, stretch, 1))
        apart = op("Sub", op("Unsqueeze", queries, [1, 3]), op("Unsqueeze", keys, [1, 2]))
        mask = op("Where", op("Greater", op("Abs", apart), reach), _HIDDEN, 0.0)
        return _Plan(queries, keys, mask, length)
