"""Where the explorer keeps a collection's labels."""

from pathlib import Path

from evitrail_workers.config.config import Config


def labels_path(config: Config, collection_id: str | None = None) -> Path:
    """None is the default collection. Another goes by its id, since a name can be used again."""
    path = Path(config.topology.http.labels or config.home / "labels.jsonl").absolute()
    return path.with_suffix(f".{collection_id}{path.suffix}") if collection_id else path
