"""Levels the lines of a scan. Even a degree of skew mixes up neighbouring lines and rows."""

import numpy as np

_WHITE = 255
# Up to 8 degrees, the smallest first, so that a tie leaves the page as it is.
_SLOPES = sorted(np.tan(np.radians(np.arange(-80, 81) / 10)), key=abs)
_MOST_SAMPLES = 100_000


def deskewed(grey: np.ndarray) -> np.ndarray:
    """For small angles, two shears are a rotation."""
    slope = _slope(grey)
    return _sheared(_sheared(grey, -slope).T, slope).T if slope else grey


def _slope(grey: np.ndarray) -> float:
    """The one along which most ink lines up. Only its edges count, so a black border has no say."""
    ink = grey < _WHITE // 2
    rows, columns = np.nonzero(ink[:-1] & ~ink[1:])
    if not len(rows):
        return 0.0
    sample = slice(None, None, len(rows) // _MOST_SAMPLES + 1)

    def sharpness(slope: float) -> int:
        heights = np.rint(rows[sample] - columns[sample] * slope).astype(int)
        return int(np.square(np.bincount(heights - heights.min())).sum())

    return max(_SLOPES, key=sharpness)


def _sheared(grey: np.ndarray, slope: float) -> np.ndarray:
    height, width = grey.shape
    drops = np.rint(np.arange(width) * slope).astype(int)
    drops -= drops.min()
    result = np.full((height + drops.max(), width), _WHITE, grey.dtype)
    for drop in np.unique(drops):
        result[drop : drop + height, drops == drop] = grey[:, drops == drop]
    return result
