"""A shared folder or an S3 bucket, through obstore, which reads the `AWS_*` variables itself."""

import re
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import timedelta
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from evitrail.errors import Unavailable

_REST_SECONDS = 30
_PART_BYTES = 8 << 20
_PARTS_AT_ONCE = 4
_STALLED = timedelta(seconds=15)
# A server's answer may quote the key's id or the session token, so only these are passed on.
_CAUSE = re.compile(
    r"(?<=<Code>)[A-Za-z]{1,40}(?=</Code>)|(?<=status code: )\d{3}\b"
    r"|Connection refused|Connection reset|TimedOut|dns error|InvalidCertificate"
    r"|No space left on device|Permission denied|Read-only file system"
)


class ObjectStore:
    """Each method raises `Unavailable`, with no credential in it, if the store can't be used."""

    def __init__(self, url: str) -> None:
        self.url = url
        self._folder = None if url.startswith("s3://") else Path(url)
        self._rests_until = 0.0

    @property
    def has_just_failed(self) -> bool:
        """Work that can do without it then doesn't wait for it again."""
        return time.monotonic() < self._rests_until

    def keys(self, prefix: str) -> list[str]:
        with self._using() as client:
            return [found["path"] for page in client.list(prefix) for found in page]

    def download(self, key: str, path: Path) -> bool:
        """False if it has just been removed."""
        with path.open("wb") as file, self._using() as client, suppress(FileNotFoundError):
            file.writelines(client.get(key).stream(_PART_BYTES))
            return True
        return False

    def upload(self, key: str, content: Path | bytes) -> None:
        """The object appears whole, or not at all."""
        with self._using() as client:
            client.put(key, content, chunk_size=_PART_BYTES, max_concurrency=_PARTS_AT_ONCE)

    def remove(self, keys: Sequence[str]) -> None:
        for key in keys:
            with self._using() as client, suppress(FileNotFoundError):
                client.delete(key)

    def remove_unfinished(self, prefix: str) -> None:
        """In a folder, a killed upload leaves `KEY#1`, which obstore neither lists nor deletes."""
        if self._folder:
            with self._using():
                for path in (self._folder / prefix).rglob("*#*"):
                    path.unlink(missing_ok=True)

    @cached_property
    def _client(self) -> Any:
        from obstore.store import LocalStore, S3Store

        if self._folder:
            return LocalStore(self._folder, automatic_cleanup=True)
        return S3Store.from_url(
            self.url,
            # Plain HTTP is used only where `AWS_ENDPOINT_URL` asks for it.
            client_options={"allow_http": True, "read_timeout": _STALLED, "timeout": "1h"},
            retry_config={"max_retries": 2, "retry_timeout": _STALLED},
        )

    @contextmanager
    def _using(self) -> Iterator[Any]:
        # An absent folder is more likely a missing mount than an empty store.
        cause = "there is no such folder"
        try:
            if not self._folder or self._folder.is_dir():
                yield self._client
                return
        except Exception as error:
            cause = ", ".join(dict.fromkeys(_CAUSE.findall(str(error)))) or type(error).__name__
        self._rests_until = time.monotonic() + _REST_SECONDS
        raise Unavailable(f"the snapshots at {self.url} can't be used: {cause}") from None


object_store = cache(ObjectStore)
