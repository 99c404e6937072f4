"""Both back ends against sentence-transformers in fp32."""

import numpy as np
import pytest
import torch
from scipy.stats import spearmanr
from sentence_transformers import CrossEncoder, SentenceTransformer
from tests.models.samples import (
    E5,
    GRANITE,
    LONG_PASSAGES,
    MINILM,
    PAIRS,
    PASSAGES,
    QUERIES,
    RERANKER,
)

from evitrail import InvalidInput
from evitrail.model_settings import Models
from evitrail_workers.models import load_embedder, load_reranker
from evitrail_workers.models.graphs.quantise import quantise_columns

FP32 = {"dtype": torch.float32}


def reference_vectors(name, texts):
    model = SentenceTransformer(name, device="cpu", model_kwargs=FP32)
    return model.encode(texts, normalize_embeddings=True, batch_size=1)


def reference_scores(name, pairs):
    model = CrossEncoder(name, device="cpu", model_kwargs=FP32)
    return model.predict(pairs, activation_fn=torch.nn.Identity(), batch_size=1)


@pytest.mark.parametrize(
    ("name", "long", "floor"), [(GRANITE, 2, 0.999), (MINILM, 1, 0.99), (E5, 2, 0.995)]
)
def test_embedders_match(name, long, floor):
    texts = [*QUERIES, *PASSAGES, *LONG_PASSAGES[:long], ""]
    vectors = load_embedder(Models(embedder=name, passage_prefix="")).embed_passages(texts)
    assert vectors.dtype == np.float32
    assert (vectors * reference_vectors(name, texts)).sum(axis=1).min() > floor


def test_the_cross_encoder_matches():
    scores, expected = load_reranker(Models()).score(PAIRS), reference_scores(RERANKER, PAIRS)
    assert spearmanr(scores, expected).statistic > 0.99
    assert np.abs(scores - expected).mean() < 0.1


@pytest.mark.parametrize(
    "settings",
    [
        {"classifier_pooling": "cls", "local_attention": 16},
        {"classifier_pooling": "mean", "classifier_activation": "silu", "local_attention": 8},
        {"norm_bias": True, "mlp_bias": True, "attention_bias": True, "num_hidden_layers": 4},
    ],
)
def test_modernbert_cross_encoders_match(tiny_model, settings):
    folder = tiny_model("ModernBertForSequenceClassification", **settings)
    pairs = [*PAIRS, *((query, text) for query in QUERIES for text in LONG_PASSAGES)]
    scores = load_reranker(Models(reranker=folder, backend="onnx")).score(pairs)
    expected = reference_scores(folder, pairs)
    assert np.abs(scores - expected).max() < 0.15 * np.ptp(expected)
    assert np.corrcoef(scores, expected)[0, 1] > 0.99


@pytest.mark.parametrize(
    "layout",
    [
        {},
        {"pooling": "mean", "bias": True, "activation_function": torch.nn.Tanh()},
        {"architecture": "BertModel", "activation_function": torch.nn.ReLU()},
    ],
)
def test_cross_encoders_with_a_modular_head_match(modular_reranker, layout):
    folder = modular_reranker(**layout)
    pairs = [*PAIRS, *((query, text) for query in QUERIES for text in LONG_PASSAGES)]
    scores = load_reranker(Models(reranker=folder, backend="onnx")).score(pairs)
    expected = reference_scores(folder, pairs)
    assert np.abs(scores - expected).max() < 0.15 * np.ptp(expected)
    assert np.corrcoef(scores, expected)[0, 1] > 0.99


@pytest.mark.parametrize(
    "dense", [{"use_residual": True}, {"activation_function": torch.nn.SiLU()}]
)
def test_any_other_head_is_left_to_torch(modular_reranker, dense):
    folder = modular_reranker(**dense)
    with pytest.raises(InvalidInput, match="needs torch"):
        load_reranker(Models(reranker=folder, backend="onnx"))
    scores = load_reranker(Models(reranker=folder)).score(PAIRS)
    np.testing.assert_allclose(scores, reference_scores(folder, PAIRS), atol=1e-4)


def test_local_attention_matches_at_every_length_around_its_blocks(tiny_model):
    folder = tiny_model("ModernBertModel", local_attention=16)
    words = " ".join(LONG_PASSAGES).split()
    texts = [" ".join(words[:count]) for count in range(110)]
    vectors = load_embedder(Models(embedder=folder, backend="onnx")).embed_passages(texts)
    assert (vectors * reference_vectors(folder, texts)).sum(axis=1).min() > 0.999


def test_the_torch_back_end_is_the_reference():
    models = Models(embedder=MINILM, backend="torch")
    vectors, scores = (
        load_embedder(models).embed_passages(PASSAGES),
        load_reranker(models).score(PAIRS),
    )
    np.testing.assert_allclose(vectors, reference_vectors(MINILM, PASSAGES), atol=1e-5)
    np.testing.assert_allclose(scores, reference_scores(RERANKER, PAIRS), atol=1e-3)


def test_other_architectures_fall_back_to_torch(tiny_model):
    embedder, reranker = tiny_model("ElectraModel"), tiny_model("ElectraForSequenceClassification")
    models = Models(embedder=embedder, reranker=reranker)
    vectors, scores = (
        load_embedder(models).embed_passages(PASSAGES),
        load_reranker(models).score(PAIRS),
    )
    np.testing.assert_allclose(vectors, reference_vectors(embedder, PASSAGES), atol=1e-5)
    np.testing.assert_allclose(scores, reference_scores(reranker, PAIRS), atol=1e-4)


def test_a_cross_encoder_with_a_default_prompt_keeps_it(tiny_model, tmp_path):
    prompt = {"prompts": {"ask": "is this relevant? "}, "default_prompt_name": "ask"}
    folder = str(tmp_path / "prompted")
    CrossEncoder(tiny_model("BertForSequenceClassification"), **prompt).save(folder)
    scores = load_reranker(Models(reranker=folder)).score(PAIRS)
    np.testing.assert_allclose(scores, reference_scores(folder, PAIRS), atol=1e-4)


@pytest.mark.parametrize("backend", ["onnx", "torch"])
def test_results_depend_on_neither_batch_nor_threads(backend):
    models = Models(embedder=MINILM, backend=backend)
    texts = [*PASSAGES, *LONG_PASSAGES]
    together = load_embedder(models).embed_passages(texts), load_reranker(models).score(PAIRS)
    # torch's thread count belongs to the process, so only the ONNX path can have two at once.
    threads = 1 if backend == "onnx" else None
    embedder, reranker = (
        load_embedder(models, threads=threads),
        load_reranker(models, threads=threads),
    )
    assert np.array_equal(together[0], [embedder.embed_passages([text])[0] for text in texts])
    assert np.array_equal(together[1], [reranker.score([pair])[0] for pair in PAIRS])


@pytest.mark.parametrize("backend", ["onnx", "torch"])
def test_a_long_query_leaves_room_for_the_passage(backend):
    reranker, query = load_reranker(Models(backend=backend)), "bread " * 2000
    # 509 tokens fit beside the three special ones.
    cut = reranker.score([(query, "flour " * 9), (query, "dough " * 2000)])
    fitting = [("bread " * (500), "flour " * 9), ("bread " * 254, "dough " * 255)]
    assert np.array_equal(cut, reranker.score(fitting))


def test_weights_cannot_saturate_a_cpu_without_vnni():
    matrix = np.random.default_rng(0).normal(0.5, size=(385, 2000)).astype(np.float32)
    weights, steps = quantise_columns(matrix)
    pair_sums = weights[:-1:2].astype(int) + weights[1::2]
    assert 255 * np.abs(pair_sums).max() <= np.iinfo(np.int16).max
    assert (np.abs(weights * steps - matrix) <= 0.501 * steps).all()
