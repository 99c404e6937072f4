import json
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

import pytest
from tests.models.samples import GRANITE, MINILM


@pytest.fixture
def own_cache(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Path:
    monkeypatch.setenv("EVITRAIL_MODELS", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def tiny_model(tmp_path: Path, own_cache: Path) -> Callable[..., str]:
    """Saves a small seeded checkpoint of a transformers class, and returns its folder."""
    import torch
    import transformers

    def save(architecture: str, seed: int = 0, **settings: Any) -> str:
        kind = getattr(transformers, architecture)
        source = GRANITE if architecture.startswith("ModernBert") else MINILM
        tokenizer = transformers.AutoTokenizer.from_pretrained(source)
        sizes = {"hidden_size": 64, "intermediate_size": 128, "num_attention_heads": 4}
        rest = {"num_hidden_layers": 3, "num_labels": 1, "initializer_range": 0.1}
        config = kind.config_class(vocab_size=len(tokenizer), **{**sizes, **rest, **settings})
        torch.manual_seed(seed)
        model = kind(config)
        for name, weights in model.named_parameters():
            if name.endswith("bias"):
                torch.nn.init.normal_(weights, std=0.1)
        model.save_pretrained(tmp_path / architecture)
        tokenizer.save_pretrained(tmp_path / architecture)
        return str(tmp_path / architecture)

    return save


@pytest.fixture
def modular_reranker(tiny_model: Callable[..., str], tmp_path: Path) -> Callable[..., str]:
    """Saves a cross-encoder in the layout of the Ettin rerankers, and returns its folder."""
    import torch
    from sentence_transformers import CrossEncoder
    from sentence_transformers.sentence_transformer import modules

    def save(architecture: str = "ModernBertModel", pooling: str = "cls", **dense: Any) -> str:
        encoder = modules.Transformer(tiny_model(architecture))
        norm = modules.LayerNorm(64)
        for weights in norm.parameters():
            torch.nn.init.normal_(weights, mean=0.5)
        head = [
            modules.Dense(
                64, 64, **{"bias": False, "activation_function": torch.nn.GELU()} | dense
            ),
            norm,
            modules.Dense(64, 1, activation_function=None, module_output_name="scores"),
        ]
        model = CrossEncoder(modules=[encoder, modules.Pooling(64, pooling), *head])
        model.save(str(tmp_path / "modular"), create_model_card=False)
        return str(tmp_path / "modular")

    return save


@dataclass
class MockServer:
    """Answers with each of `failures` in turn, and then with `answer(request body)`."""

    url: str = ""
    answer: Callable[[Any], Any] = dict
    failures: list[tuple[int, dict[str, str], str]] = field(default_factory=list)
    seconds_per_byte: float = 0
    paths: list[str] = field(default_factory=list)
    headers: list[Any] = field(default_factory=list)
    bodies: list[Any] = field(default_factory=list)


class _Handler(BaseHTTPRequestHandler):
    mock: MockServer

    def do_POST(self) -> None:
        mock = self.mock
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        mock.paths.append(self.path)
        mock.headers.append(self.headers)
        mock.bodies.append(body)
        reply = mock.failures.pop(0) if mock.failures else (200, {}, json.dumps(mock.answer(body)))
        self._send(reply[0], reply[1], reply[2].encode())

    def _send(self, status: int, headers: dict[str, str], body: bytes) -> None:
        self.send_response(status)
        for name, value in {**headers, "content-length": str(len(body))}.items():
            self.send_header(name, value)
        self.end_headers()
        step = 1 if self.mock.seconds_per_byte else len(body) + 1
        for start in range(0, len(body), step):
            threading.Event().wait(self.mock.seconds_per_byte)
            try:
                self.wfile.write(body[start : start + step])
            except ConnectionError:
                return

    def log_message(self, *_: Any) -> None:
        """Keeps requests out of the test output."""


@pytest.fixture
def server() -> Iterator[MockServer]:
    mock = MockServer()
    handler = type("Handler", (_Handler,), {"mock": mock})
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as listener:
        mock.url = f"http://127.0.0.1:{listener.server_port}"
        threading.Thread(target=listener.serve_forever, args=[0.01], daemon=True).start()
        yield mock
        listener.shutdown()
