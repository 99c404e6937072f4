"""Holds a file while it is uploaded, and removes what a killed process left of one."""

import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_PREFIX = "evitrail-upload-"


@contextmanager
def upload_folder() -> Iterator[Path]:
    remove_abandoned_uploads()
    with (
        tempfile.TemporaryDirectory(prefix=_PREFIX) as folder,
        _locked(Path(folder), fcntl.LOCK_EX),
    ):
        yield Path(folder)


def remove_abandoned_uploads() -> None:
    for folder in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*"):
        # It may be in use, another user's, or just finished.
        with suppress(OSError), _locked(folder, fcntl.LOCK_EX | fcntl.LOCK_NB):
            # An empty one may be about to be locked.
            if any(folder.iterdir()):
                shutil.rmtree(folder)


@contextmanager
def _locked(folder: Path, how: int) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        fcntl.flock(descriptor, how)
        yield
    finally:
        os.close(descriptor)
