"""The GPU's batching, run on the CPU."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from tests.models.samples import MINILM, PAIRS, PASSAGES, RERANKER

from evitrail_workers.config.cores import usable_cores
from evitrail_workers.models import load_tokens
from evitrail_workers.models.batching import length_batches
from evitrail_workers.models.checkpoint import find_checkpoint
from evitrail_workers.models.torch_backend import TorchEncoder, TorchScorer


@given(st.lists(st.integers(0, 600)), st.integers(0, 2000), st.none() | st.integers(1, 5))
def test_batches_hold_every_input_once_within_the_limits(lengths, budget, most):
    batches = length_batches(lengths, budget, most)
    assert sorted(place for batch in batches for place in batch) == list(range(len(lengths)))
    for batch in batches:
        assert len(batch) == 1 or len(batch) * max(lengths[place] for place in batch) <= budget
        assert len(batch) <= (most or len(lengths))


def test_pairs_of_several_requests_share_batches_and_keep_their_scores(monkeypatch):
    scorer = TorchScorer(find_checkpoint(RERANKER), "cpu", usable_cores())
    alone = scorer.score(PAIRS)
    sizes, logits = [], scorer._logits
    monkeypatch.setattr(scorer, "_logits", lambda batch: sizes.append(len(batch)) or logits(batch))
    scorer.batch_tokens = 800
    np.testing.assert_allclose(scorer.score(PAIRS), alone, atol=1e-3)
    assert len(sizes) > 1
    assert max(sizes) > len(PASSAGES)


def test_batched_passages_keep_their_vectors():
    encoder = TorchEncoder(find_checkpoint(MINILM), load_tokens(MINILM), "cpu", usable_cores())
    alone = encoder.embed(PASSAGES)
    encoder.batch_tokens = 150
    np.testing.assert_allclose(encoder.embed(PASSAGES), alone, atol=1e-5)
