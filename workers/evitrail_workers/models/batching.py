"""Groups inputs of similar length, so that little of a batch is padding."""

from collections.abc import Callable, Sequence

import numpy as np

from .protocols import Floats


def length_batches(lengths: Sequence[int], budget: int, most: int | None = None) -> list[list[int]]:
    """Places in `lengths`, longest first, in batches whose padded size is within `budget`.

    A batch has at least one input and at most `most`.
    """
    batches: list[list[int]] = []
    room = 0
    for place in sorted(range(len(lengths)), key=lambda place: -lengths[place]):
        if room <= 0:
            batches.append([])
            room = min(budget // max(lengths[place], 1), most or len(lengths))
        batches[-1].append(place)
        room -= 1
    return batches


def in_input_order(batches: list[list[int]], results: Sequence[Floats]) -> Floats:
    return np.concatenate(results)[np.argsort(np.concatenate(batches))]


def run_batches(work: Callable[[list[int]], Floats], batches: list[list[int]]) -> Floats:
    return in_input_order(batches, [work(batch) for batch in batches])
