"""Finding, preparing and caching models, and the errors on the way."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from tests.models.samples import MINILM, RERANKER

from evitrail.errors import InvalidInput, Unavailable
from evitrail.model_settings import Endpoint, Models
from evitrail_workers.config.cores import cgroup_limits
from evitrail_workers.models import load_embedder, load_llm, load_reranker, pull
from evitrail_workers.models.cache import fill_once

IMPORTS = (
    "import sys\nfrom evitrail.model_settings import *\nfrom evitrail_workers.models import *\n"
)


def start(program, **variables):
    command, pipe = [sys.executable, "-c", IMPORTS + program], subprocess.PIPE
    return subprocess.Popen(
        command, env=os.environ | variables, stdout=pipe, stderr=pipe, text=True
    )


def test_a_warm_load_needs_no_network_and_no_heavy_library():
    assert pull(Models(embedder=MINILM)) == [MINILM, RERANKER]
    program = f"""
assert not {{"onnxruntime", "tokenizers"}} & set(sys.modules)
sys.addaudithook(lambda event, _: event.startswith("socket.") and print(event))
models = Models(embedder={MINILM!r})
load_embedder(models).embed_queries(["a"]), load_reranker(models).score([("a", "b")])
print({{"torch", "onnx", "huggingface_hub", "httpx2", "filelock"}} & set(sys.modules))
"""
    assert start(program).communicate() == ("set()\n", "")


def test_idle_models_use_no_cpu():
    program = """
import time
load_reranker(Models(), threads=2).score([("a", "b")] * 8)
before = time.process_time()
time.sleep(0.3)
print(time.process_time() - before)
"""
    assert float(start(program).communicate()[0]) < 0.03


def test_replicas_build_once_and_a_changed_folder_is_rebuilt(tiny_model, own_cache):
    program = (
        f"print(load_embedder(Models(embedder={tiny_model('BertModel')!r})).embed_queries(['a']))"
    )
    outputs = [replica.communicate() for replica in [start(program) for _ in range(3)]]
    assert len({vector for vector, _ in outputs}) == 1
    assert sum(log.count("Preparing") for _, log in outputs) == 1
    tiny_model("BertModel", seed=1)
    vector, log = start(program).communicate()
    assert "Preparing" in log
    assert vector not in ("", outputs[0][0])
    assert len(list(own_cache.rglob("model.onnx"))) == 1


def test_a_failed_build_leaves_nothing_behind(tiny_model, own_cache):
    folder = tiny_model("BertModel")
    Path(folder, "model.safetensors").write_bytes(b"cut short")
    with pytest.raises(InvalidInput, match="can't prepare model"):
        load_embedder(Models(embedder=folder))
    assert [path for path in own_cache.glob("*/*/*") if path.is_dir()] == []
    tiny_model("BertModel")
    assert np.isfinite(load_embedder(Models(embedder=folder)).embed_queries(["a"])).all()


def test_a_cache_that_cannot_be_written_names_the_fix(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(Unavailable, match="EVITRAIL_MODELS"):
        fill_once(tmp_path / "file" / "model", Path.touch)


@pytest.mark.parametrize(
    ("load", "models", "message"),
    [
        (load_embedder, Models(embedder="./no/such/folder"), "not a folder"),
        (load_embedder, Models(embedder=""), "not a folder"),
        (load_embedder, Models(embedder=RERANKER), "set it as models.reranker"),
        (load_reranker, Models(reranker=MINILM), "must be a cross-encoder"),
        (load_embedder, Models(embedder="python:no_such_module:make"), "can't import"),
        (load_embedder, Models(embedder="python:tests.models.fakes:Lengths"), "no dimension"),
        (load_llm, Models(llm="some-model"), "llm_endpoint"),
    ],
)
def test_a_wrong_setting_is_explained(load, models, message):
    with pytest.raises(InvalidInput, match=message):
        load(models)


def test_a_name_that_the_hub_lacks(monkeypatch, own_cache):
    from httpx2 import HTTPStatusError, Request, Response

    def not_found(*_, **__):
        raise HTTPStatusError("", request=Request("GET", "/"), response=Response(404))

    monkeypatch.setattr("huggingface_hub.HfApi.model_info", not_found)
    with pytest.raises(InvalidInput, match="Check the name"):
        load_embedder(Models(embedder="someone/misspelt"))


def test_models_that_need_torch_say_so(tiny_model, monkeypatch):
    folder = tiny_model("ElectraModel")
    with pytest.raises(InvalidInput, match="its architecture is electra"):
        load_embedder(Models(embedder=folder, backend="onnx"))
    monkeypatch.setitem(sys.modules, "sentence_transformers", None)
    with pytest.raises(Unavailable, match=r"pip install .*\[torch\]"):
        load_embedder(Models(embedder=folder))


def test_a_missing_gpu_is_explained():
    with pytest.raises(Unavailable, match="GPUs"):
        load_reranker(Models(), device=f"cuda:{torch.cuda.device_count()}")
    with pytest.raises(InvalidInput, match="choose cpu, cuda"):
        load_reranker(Models(), device="gpu")


def test_pull_passes_over_models_that_are_not_checkpoints(server):
    endpoint = Endpoint(api="tei", url=server.url)
    assert pull(Models(embedder="python:any:thing", reranker_endpoint=endpoint)) == []


@pytest.mark.parametrize(
    ("files", "limits"),
    [
        ({"cpu.max": "max 100000"}, []),
        ({"cpu.max": "150000 100000"}, [2]),
        ({"pod/cpu.max": "50000 100000", "pod/app/cpu.max": "400000 100000"}, [4, 1]),
        ({"cpu/cpu.cfs_quota_us": "300000", "cpu/cpu.cfs_period_us": "100000"}, [3]),
        ({"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, []),
    ],
)
def test_container_cpu_limits(tmp_path, files, limits):
    for name, content in {**files, "membership": "0::/pod/app"}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(content + "\n")
    assert list(cgroup_limits(tmp_path, tmp_path / "membership")) == limits
