"""Named arrays in one file: the arrays, then a header, then the header's length in 8 bytes."""

import mmap
import os
import weakref
from dataclasses import dataclass
from pathlib import Path

import msgspec
import numpy as np

from evitrail_workers.store.postings import Array, Arrays

_ALIGNMENT = 64
# Each array's type, shape and offset.
_Header = dict[str, tuple[str, list[int], int]]


def write_arrays(arrays: Arrays, path: Path) -> None:
    header: _Header = {}
    with path.open("wb") as file:
        for name, values in arrays.items():
            file.write(bytes(-file.tell() % _ALIGNMENT))
            header[name] = (values.dtype.str, list(values.shape), file.tell())
            values.tofile(file)
        encoded = msgspec.msgpack.encode(header)
        file.write(encoded + len(encoded).to_bytes(8))


class ArrayFile:
    """Stays readable after the file is removed. It is closed with the last array that needs it."""

    def __init__(self, path: Path) -> None:
        self.descriptor = os.open(path, os.O_RDONLY)
        weakref.finalize(self, os.close, self.descriptor)
        self._content = content = mmap.mmap(self.descriptor, 0, access=mmap.ACCESS_READ)
        length = int.from_bytes(content[-8:])
        self._header = msgspec.msgpack.decode(content[-8 - length : -8], type=_Header)

    def mapped(self) -> Arrays:
        return {
            name: np.ndarray(shape, dtype, self._content, offset)
            for name, (dtype, shape, offset) in self._header.items()
        }

    def on_disk(self) -> dict[str, "DiskArray"]:
        return {
            name: DiskArray(self, np.dtype(dtype), offset)
            for name, (dtype, _, offset) in self._header.items()
        }


@dataclass
class DiskArray:
    """A flat array that is read a slice at a time, and so stays out of the process's memory."""

    file: ArrayFile
    dtype: np.dtype[np.generic]
    offset: int

    def __getitem__(self, span: slice) -> Array:
        start = self.offset + span.start * self.dtype.itemsize
        length = (span.stop - span.start) * self.dtype.itemsize
        return np.frombuffer(os.pread(self.file.descriptor, length, start), self.dtype)
