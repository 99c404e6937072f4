"""Searches every byte of a data folder, and what is compressed in it."""

import subprocess
import sys

import numpy as np
from tests.support.models import WordEmbedder

# In a process of its own: closing a file here would end this process's SQLite locks on it.
_SEARCH = """
import contextlib, pathlib, re, sys
from evitrail.compression import zstd
for path in sorted(pathlib.Path(sys.argv[1]).rglob("*")):
    with contextlib.suppress(OSError):
        content = path.read_bytes()
        for frame in list(re.finditer(re.escape(bytes.fromhex("28b52ffd")), content)):
            with contextlib.suppress(zstd.ZstdError):
                content += zstd.ZstdDecompressor().decompress(content[frame.start() :][:200_000])
        if any(bytes.fromhex(each) in content for each in sys.argv[2:]):
            print(path.relative_to(sys.argv[1]))
"""


def holding(home, *needles):
    """The files that hold any of these words or bytes."""
    wanted = [(each.encode() if isinstance(each, str) else each).hex() for each in needles]
    # Compressed bytes hold a shorter needle by chance.
    assert all(len(each) >= 2 * 6 for each in wanted)
    return subprocess.check_output(
        [sys.executable, "-c", _SEARCH, home, *wanted], text=True
    ).split()


def vector(text):
    [counts] = WordEmbedder().embed([text])
    return (counts / np.linalg.norm(counts)).astype("<f2").tobytes()


def kinds(files):
    """`snapshots`, `redis`, `store.db` and so on."""
    return {file.partition("/")[0].removesuffix("-wal") for file in files}
