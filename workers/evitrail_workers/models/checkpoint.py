"""Finds a model's files, in a folder or on the hub."""

import hashlib
import json
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from evitrail.errors import InvalidInput, Unavailable

from .cache import cache_root, fill_once, report

WEIGHTS = "model.safetensors"
_HUB_NAME = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?")
_SETTINGS_FILES = re.compile(
    r"(config|modules|tokenizer|tokenizer_config|sentence_bert_config"
    r"|config_sentence_transformers|\d+_\w+/config)\.json"
)
_SOURCE = "source.json"


@dataclass(frozen=True)
class Checkpoint:
    name: str
    # Holds the configuration and the tokenizer. A hub model's weights stay in the hub's cache.
    folder: Path
    # The hub's commit, or None for a local folder.
    revision: str | None
    has_safetensors: bool

    @property
    def tokenizer_file(self) -> Path:
        return self.folder / "tokenizer.json"

    def read(self, file: str) -> Any:
        """A JSON file's content, or an empty dict if the model has no such file."""
        try:
            return json.loads((self.folder / file).read_bytes())
        except FileNotFoundError:
            return {}
        except (OSError, ValueError) as error:
            raise InvalidInput(f"can't read {file} of model {self.name!r}: {error}") from error

    def weights(self) -> Path:
        if self.revision is None:
            return self.folder / WEIGHTS
        from huggingface_hub import hf_hub_download

        with _hub_errors(self.name):
            return Path(hf_hub_download(self.name, WEIGHTS, revision=self.revision))

    def download_all(self) -> Path:
        """The hub's files that sentence-transformers reads, with the weights in one format."""
        from huggingface_hub import snapshot_download

        weights = "model*.safetensors" if self.has_safetensors else "*model*.*"
        wanted = ["*.json", "*.txt", "*.model", "*.jinja", "[0-9]*/*", weights]
        unwanted = ["onnx/*", "openvino/*", "*.h5", "*.ot", "*.msgpack", "*.onnx"]
        with _hub_errors(self.name):
            return Path(
                snapshot_download(
                    self.name,
                    revision=self.revision,
                    allow_patterns=wanted,
                    ignore_patterns=unwanted,
                )
            )

    def label(self) -> str:
        """A file name that is this model's alone."""
        return f"{self.folder.name}-{_digest(str(self.revision or self.folder))}"

    def fingerprint(self) -> str:
        """Changes when the model does."""
        if self.revision:
            return self.revision[:12]
        files = sorted([*self.folder.glob("*.json"), *self.folder.glob("*/config.json")])
        stats = [file.stat() for file in (*files, self.folder / WEIGHTS)]
        return _digest(str([(stat.st_size, stat.st_mtime_ns) for stat in stats]))


def find_checkpoint(name: str) -> Checkpoint:
    """A hub model stays at the commit that was first downloaded, so stored vectors stay valid."""
    local = Path(name).expanduser()
    if name and local.is_dir():
        return Checkpoint(name, local.resolve(), None, (local / WEIGHTS).is_file())
    if not _HUB_NAME.fullmatch(name):
        raise InvalidInput(
            f"model {name!r} is not a folder, a hub name (owner/model) or python:module:factory"
        )
    folder = cache_root() / "hub" / name.replace("/", "--")
    fill_once(folder, lambda draft: _download_settings(name, draft))
    return Checkpoint(name, folder, **json.loads((folder / _SOURCE).read_bytes()))


def _download_settings(name: str, folder: Path) -> None:
    from huggingface_hub import HfApi, hf_hub_download

    report(f"Downloading {name}")
    with _hub_errors(name):
        model = HfApi().model_info(name, revision="main")
        files = [sibling.rfilename for sibling in model.siblings or []]
        wanted = filter(_SETTINGS_FILES.fullmatch, files)
        fetched = {file: hf_hub_download(name, file, revision=model.sha) for file in wanted}
    for file, path in fetched.items():
        (folder / file).parent.mkdir(exist_ok=True)
        shutil.copyfile(path, folder / file)
    source = {"revision": model.sha, "has_safetensors": WEIGHTS in files}
    (folder / _SOURCE).write_text(json.dumps(source))


@contextmanager
def _hub_errors(name: str) -> Iterator[None]:
    try:
        yield
    # The hub client raises its own errors and those of whichever HTTP library it uses.
    except Exception as error:
        status = getattr(getattr(error, "response", None), "status_code", None)
        if status in (401, 403, 404) or isinstance(error, ValueError):
            raise InvalidInput(
                f"model {name!r} is not a folder, and the hub doesn't offer it. "
                "Check the name, or set HF_TOKEN if the model is private."
            ) from error
        raise Unavailable(
            f"can't download model {name!r}: {error}. "
            "Check the network, or name a folder that holds the model."
        ) from error


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:12]
