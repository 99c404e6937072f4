import pytest
from hypothesis import given
from hypothesis import strategies as st
from tests.models.samples import GRANITE, LONG_PASSAGES, MINILM, PASSAGES

from evitrail.errors import InvalidInput
from evitrail_workers.models import load_tokens
from evitrail_workers.models.checkpoint import find_checkpoint


@pytest.mark.parametrize("name", [GRANITE, MINILM, "estimate"])
def test_counts_and_starts_agree(name):
    tokens, texts = load_tokens(name), ["", "é 🙂 \ud800 x", *PASSAGES]
    starts = tokens.starts(texts)
    assert tokens.counts(texts) == [tokens.count(text) for text in texts] == list(map(len, starts))
    assert tokens.counts([]) == tokens.starts([]) == []
    for text, offsets in zip(texts, starts, strict=True):
        assert list(offsets) == sorted(offsets)
        assert all(0 <= offset < len(text) for offset in offsets)


def test_nothing_is_padded_added_or_cut():
    tokens = load_tokens(MINILM)
    assert tokens.counts(["", "tide", "tide " * 3000]) == [0, 1, 3000]
    assert tokens.starts(["café  tide"])[0].tolist() == [0, 6]


def test_a_name_its_folder_and_its_file_count_alike():
    checkpoint = find_checkpoint(MINILM)
    names = [MINILM, str(checkpoint.folder), str(checkpoint.tokenizer_file)]
    assert len({load_tokens(name).count(LONG_PASSAGES[0]) for name in names}) == 1


@pytest.mark.parametrize("name", [GRANITE, MINILM])
def test_the_estimate_errs_high(name):
    real, estimated = (load_tokens(each).count(" ".join(PASSAGES)) for each in (name, "estimate"))
    assert real < estimated < 1.6 * real


def test_a_missing_tokenizer_is_named(tmp_path):
    with pytest.raises(InvalidInput, match="can't read the tokenizer"):
        load_tokens(str(tmp_path))


@pytest.mark.parametrize("name", [GRANITE, MINILM])
@given(
    st.lists(
        st.sampled_from(
            [" ", " ", "\n", "\t", "\u00a0", "otter", "'s", "é", "\u0301", "12", ".", "文"]
        )
    )
)
def test_counting_by_remembered_words_is_exact(name, pieces):
    tokens, text = load_tokens(name), "".join(pieces)
    assert tokens.count(text) == tokens.counts([text])[0]
