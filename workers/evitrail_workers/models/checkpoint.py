"""Finds a model's files, in a folder or on the hub, and tells one revision of them from another."""

import hashlib
import json
import re
import shutil
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import xxhash

from evitrail.errors import EvitrailError, InvalidInput, Unavailable

from . import hub
from .cache import cache_root, fill_once, report
from .hub import WEIGHTS

_HUB_NAME = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?(@\w[\w.-]*(/\w[\w.-]*)*)?")
_SOURCE = "source.json"
_SETTINGS = (
    "config|modules|tokenizer|tokenizer_config|sentence_bert_config|config_sentence_transformers"
    "|router_config"
)
# A module's folder is named like `1_Pooling`, or `query_0_Transformer` inside a router.
_SETTINGS_FILES = re.compile(rf"(\w*\d_\w+/)*({_SETTINGS})\.json")
_MODEL_FILES = re.compile(rf"({_SETTINGS}|adapter_config)\.json|.*\.safetensors|.*model[\w-]*\.bin")


@dataclass(frozen=True)
class Checkpoint:
    name: str
    # Holds the configuration and the tokenizer. A hub model's weights stay in the hub's cache.
    folder: Path
    # The hub's commit, or None for a local folder.
    revision: str | None
    has_safetensors: bool

    @property
    def text_module(self) -> str:
        """The folder that has the tokenizer. In a model with routes, it is the documents' route."""
        routes = self.read("router_config.json") or self.read("config.json")
        return routes.get("structure", {}).get("document", ["."])[0]

    @property
    def tokenizer_file(self) -> Path:
        return self.folder / self.text_module / "tokenizer.json"

    def read(self, file: str) -> Any:
        """A JSON file's content, or an empty dict if the model has no such file."""
        try:
            return json.loads((self.folder / file).read_bytes())
        except FileNotFoundError:
            return {}
        except (OSError, ValueError) as error:
            raise InvalidInput(f"can't read {file} of model {self.name!r}: {error}") from error

    def weights(self, module: str = "") -> Path:
        """The transformer's, or those of the module in this folder."""
        file = f"{module}/{WEIGHTS}" if module else WEIGHTS
        if self.revision is None:
            return self.folder / file
        return hub.download(self.name, self.revision, file)

    def label(self) -> str:
        """A file name that is this model's alone."""
        stem = self.name.replace("/", "--") if self.revision else self.folder.name
        return f"{stem}-{_digest(str(self.revision or self.folder))}"

    def fingerprint(self) -> str:
        """Changes when the model does, and is the same on every host: a commit, or a digest."""
        if self.revision:
            return self.revision
        # Module folders only, since a training run leaves other checkpoints beside them.
        patterns = ("*", "*[0-9]_*/*", "*[0-9]_*/*[0-9]_*/*")
        found = (file for pattern in patterns for file in self.folder.glob(pattern))
        files = sorted(file for file in found if _MODEL_FILES.fullmatch(file.name))
        try:
            contents = [(str(file.relative_to(self.folder)), _content(file)) for file in files]
        except OSError as error:
            raise InvalidInput(f"can't read model {self.name!r}: {error}") from error
        return _digest(str(contents))


def split_revision(name: str) -> tuple[str, str | None]:
    """The two parts of `name@revision`. A folder's own name may hold an @."""
    model, at, revision = name.rpartition("@")
    return (model, revision) if at and not _is_folder(name) else (name, None)


def find_checkpoint(name: str) -> Checkpoint:
    """A hub name with no commit stays at the one that this host first downloaded."""
    model, revision = split_revision(name)
    if _is_folder(model):
        local = Path(model).expanduser()
        return Checkpoint(model, local.resolve(), None, (local / WEIGHTS).is_file())
    if not _HUB_NAME.fullmatch(name):
        raise InvalidInput(
            f"model {name!r} is not a folder, a hub name (owner/model or owner/model@commit) "
            "or python:module:factory"
        )
    for checkpoint in _downloaded(model):
        if checkpoint.revision == revision:
            return checkpoint
    folder = fill_once(_folder_for(name), lambda draft: _download_settings(model, revision, draft))
    return _from_cache(model, folder)


def newest_checkpoint(name: str) -> Checkpoint:
    """What the name stands for now. If the hub can't say, it is this host's last download."""
    model, revision = split_revision(name)
    if _is_folder(model) or not _HUB_NAME.fullmatch(name):
        return find_checkpoint(name)
    try:
        commit = hub.list_on_hub(model, revision).commit
    except EvitrailError:
        downloads = [] if revision else _downloaded(model)
        return downloads[-1] if downloads else find_checkpoint(name)
    return find_checkpoint(f"{model}@{commit}")


def _is_folder(name: str) -> bool:
    return bool(name) and Path(name).expanduser().is_dir()


def _folder_for(name: str) -> Path:
    return cache_root() / "hub" / name.replace("/", "--")


def _downloaded(model: str) -> list[Checkpoint]:
    """The commits of a model that this host has, oldest download first."""
    plain = _folder_for(model)
    folders = [plain, *plain.parent.glob(f"{plain.name}@*")]
    whole = [folder for folder in folders if folder.suffix != ".draft" and folder.is_dir()]
    whole.sort(key=lambda folder: (folder / _SOURCE).stat().st_mtime_ns)
    return [_from_cache(model, folder) for folder in whole]


def _from_cache(model: str, folder: Path) -> Checkpoint:
    return Checkpoint(model, folder, **json.loads((folder / _SOURCE).read_bytes()))


def _download_settings(model: str, revision: str | None, folder: Path) -> None:
    try:
        listing = hub.list_on_hub(model, revision)
        report(f"Downloading {model}")
    except Unavailable:
        if (cached := hub.list_in_cache(model, revision)) is None:
            raise
        listing = cached
    for file in filter(_SETTINGS_FILES.fullmatch, listing.files):
        (folder / file).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(hub.download(model, listing.commit, file), folder / file)
    source = {"revision": listing.commit, "has_safetensors": listing.has_safetensors}
    (folder / _SOURCE).write_text(json.dumps(source))


def _content(file: Path) -> str:
    status = file.stat()
    return _hash_of_file(file, status.st_size, status.st_ctime_ns)


@cache
def _hash_of_file(file: Path, size: int, changed_at: int) -> str:
    """The size and the time are arguments so that a changed file is read again."""
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, xxhash.xxh3_128).hexdigest()


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:12]
