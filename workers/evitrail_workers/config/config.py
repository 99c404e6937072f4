"""Everything that a command is told: the topology, its overrides, and where the data lives."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from evitrail.collection_names import DEFAULT_COLLECTION, check_collection
from evitrail.errors import InvalidInput
from evitrail.overrides import flatten, is_query_time, override, resolve, spelling
from evitrail.topology import Topology
from evitrail_workers.config.languages import for_language

DEFAULT_FILE = Path("topology.yaml")
_MODEL_KEYS = ("models.embedder", "models.reranker")


@dataclass(frozen=True)
class Config:
    # The file and the overrides together.
    topology: Topology
    file: Path | None
    # Whether the user named that file, rather than having it lie in the current folder.
    names_file: bool
    overrides: dict[str, Any]
    # Every key that the file or an override names. The others are only defaults.
    stated: frozenset[str]
    home: Path
    store_url: str
    redis_url: str | None
    collection: str = DEFAULT_COLLECTION
    # An HTTP server to go through, in place of Redis and the store.
    server_url: str | None = None
    key: str | None = field(default=None, repr=False)

    @classmethod
    def load(
        cls,
        file: str | Path | None = None,
        settings: Mapping[str, Any] | None = None,
        *,
        home: str | Path | None = None,
        store_url: str | None = None,
        collection: str = DEFAULT_COLLECTION,
    ) -> "Config":
        path = Path(file) if file else DEFAULT_FILE if DEFAULT_FILE.exists() else None
        from_file = _from_file(path)
        overrides = _with_whole_paths(settings or {}, Path())
        topology = override(_checked(from_file, path), overrides)
        _check_profiles(topology)
        stated = frozenset(map(spelling, (*from_file, *overrides)))
        home = Path(home or os.environ.get("EVITRAIL_HOME") or ".evitrail").expanduser().absolute()
        return cls(
            topology=for_language(topology, topology.corpus.language, stated),
            file=path,
            names_file=bool(file),
            overrides=overrides,
            stated=stated,
            home=home,
            store_url=store_url or os.environ.get("EVITRAIL_STORE_URL") or _store_in(home),
            redis_url=os.environ.get("EVITRAIL_REDIS_URL") or None,
            collection=check_collection(collection),
        )

    def in_collection(self, name: str) -> "Config":
        return replace(self, collection=check_collection(name))

    def aside(self, home: Path) -> "Config":
        """The same settings, with a data folder and a store of their own, and no server."""
        return replace(
            self,
            topology=override(self.topology, {"corpus.snapshot_url": None}),
            home=home,
            store_url=_store_in(home),
            redis_url=None,
            server_url=None,
            collection=DEFAULT_COLLECTION,
        )

    @property
    def store_file(self) -> Path | None:
        """None unless the store is SQLite."""
        scheme, _, path = self.store_url.partition(":///")
        return Path(path.partition("?")[0]) if scheme.startswith("sqlite") else None

    @property
    def lacks_store(self) -> bool:
        return self.store_file is not None and not self.store_file.exists()

    @property
    def query_settings(self) -> dict[str, Any]:
        """The overrides that go with each query, where they outrank its profile."""
        return {key: value for key, value in self.overrides.items() if is_query_time(key)}

    @property
    def trace_url(self) -> str:
        """With SQLite the log is a file of its own, so that it never waits for an ingest."""
        if not self.store_url.startswith("sqlite"):
            return self.store_url
        return self.store_url.removesuffix(".db") + "-traces.db"


def _store_in(home: Path) -> str:
    return f"sqlite:///{home / 'store.db'}"


def _from_file(path: Path | None) -> dict[str, Any]:
    if path is None:
        return {}
    from evitrail_workers.config.topology_file import read_topology

    return _with_whole_paths(read_topology(path), path.parent)


def _checked(from_file: dict[str, Any], path: Path | None) -> Topology:
    try:
        return override(Topology(), from_file)
    except InvalidInput as error:
        raise InvalidInput(f"{path}: {error}") from None


def _with_whole_paths(settings: Mapping[str, Any], base: Path) -> dict[str, Any]:
    """The store remembers its embedder's folder, which must be found from any other folder."""
    flat = dict(flatten(settings))
    for key, value in flat.items():
        if spelling(key) in _MODEL_KEYS and isinstance(value, str) and value:
            folder = base / Path(value).expanduser()
            is_model = any((folder / file).exists() for file in ("config.json", "modules.json"))
            flat[key] = str(folder.resolve()) if is_model else value
    return flat


def _check_profiles(topology: Topology) -> None:
    for profile in {"default", *topology.profiles}:
        try:
            resolve(topology, profile, {})
        except InvalidInput as error:
            raise InvalidInput(
                f"profiles.{profile}: {error}" if profile in topology.profiles else str(error)
            ) from None
    if topology.corpus.llm_context and not topology.models.llm:
        raise InvalidInput("corpus.llm_context needs models.llm")
