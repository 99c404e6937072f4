"""Support, relevance and abstention, with the default embedder."""

import pytest
from tests.support.commands import HANDBOOK
from tests.support.models import TINY

from evitrail.model_settings import DEFAULT_EMBEDDER
from evitrail_workers import Embedded
from evitrail_workers.text.small_talk import is_small_talk

MODELS = TINY | {"models.embedder": DEFAULT_EMBEDDER}
OFF_TOPIC = ["How do I make a lemon sorbet?", "Who painted the Sistine Chapel?", "qzvx blorptang"]
CHORES = "The van was washed and the gate oiled. " * 10
ODD = [
    {"id": "odd/zx-81.md", "title": "Heron", "text": "Shelf nine holds part QX-7731 and a gasket."},
    {"id": "odd/log", "text": "The crew swept the yard.", "timestamp": "2021-03-09"},
    {"id": "odd/visits", "text": f"{CHORES}North Star called. {CHORES}"},
    {
        "id": "odd/parts",
        "text": "| Part | Maker | Stock |\n|---|---|---|\n| Ferrule | Oak Works | 4 |\n"
        + "".join(f"| spoke {size} | own | {size} |\n" for size in range(250, 262)),
    },
]


class Pinned:
    def __init__(self, resources):
        pass

    def search(self, text, depth, access):
        return [("odd/log", 1.0)]


@pytest.fixture(scope="module")
def handbook(tmp_path_factory):
    with Embedded(MODELS, home=tmp_path_factory.mktemp("handbook")) as trail:
        trail.sync(HANDBOOK)
        trail.ingest(ODD)
        yield trail


def ask(trail, text, **fields):
    result = trail.ask(text, deadline_ms=60_000, record=False, **fields)
    assert result.status == "ok", result.error
    return result


@pytest.mark.parametrize("profile", ["default", "fast"])
@pytest.mark.parametrize("text", [*OFF_TOPIC, "Thanks, that helped!"])
def test_an_off_topic_question_gets_an_empty_window(handbook, text, profile):
    result = ask(handbook, text, profile=profile)
    assert (result.support, result.reason) == ("none", "no_support")
    assert (result.evidence, result.window, result.tokens) == ([], "", 0)


@pytest.mark.parametrize(
    "text",
    [
        "I want to get my cat vaccinated against rabies. Who pays?",
        "We are renovating our kitchen with marble worktops. What is the cost?",
    ],
)
def test_a_short_question_is_judged_with_the_story_that_holds_its_subject(handbook, text):
    assert ask(handbook, text).support == "none"


def test_a_whole_question_is_judged_without_the_story_before_it(handbook):
    story = "My cat is due for a rabies jab, and the vet says that her teeth need scaling too."
    text = f"{story} How do I return a bike when the station is full?"
    assert ask(handbook, text).support == "strong"
    assert ask(handbook, text, settings={"understanding.variants": 1}).support != "strong"


def test_support_is_not_strong_once_its_passage_is_over_the_budget(tmp_path):
    rule = "A bike is returned by pushing it into a dock, " + "and then waiting for the light, " * 9
    with Embedded(MODELS, home=tmp_path) as trail:
        trail.ingest(
            [{"id": "a", "text": f"{rule}unless it is full."}, {"id": "b", "text": "Tea."}]
        )
        assert ask(trail, "How is a bike returned to a dock?").support == "strong"
        cramped = ask(trail, "How is a bike returned to a dock?", budget_tokens=50)
    assert ([item.doc_id for item in cramped.evidence], cramped.support) == (["b"], "weak")


def test_without_abstaining_the_passages_stay_and_have_less_relevance(handbook):
    kept = ask(handbook, OFF_TOPIC[0], settings={"selection.abstain": False})
    assert (kept.support, kept.reason) == ("none", None)
    real = ask(handbook, "How do I return a bike to a dock?")
    assert real.support == "strong"
    assert (
        0 <= max(item.relevance for item in kept.evidence) < 0.5 < real.evidence[0].relevance <= 1
    )


@pytest.mark.parametrize(
    "text",
    [
        "Would a lemon sorbet or a quince tart go well with QX-7731?",
        "Would a lemon sorbet or a quince tart please Heron?",
        "Is there a recipe for lemon sorbet or quince tart in zx-81.md?",
        "Would a lemon sorbet or a quince tart melt on a ferrule?",
        "Would Oak Works bake a lemon sorbet or a quince tart?",
        "Did North Star write operas?",
        "gasket",
        "Is the gasket on the shelf or is it not, and if so which of them, and where?",
        "Anything of note on 9 March 2021?",
        "Wie bekomme ich mein Geld zurück?",
        "Mihin pyörä pitää palauttaa?",
    ],
)
def test_names_dates_keywords_and_other_languages_are_not_refused(handbook, text):
    assert ask(handbook, text).evidence


def test_a_follow_up_is_judged_with_its_history_but_thanks_and_a_new_subject_are_not(handbook):
    history = [
        {"role": "user", "text": "Can I get a refund for a ride?"},
        {"role": "assistant", "text": "Yes, a ride is refunded if the bike had a fault."},
    ]
    assert ask(handbook, "And how long does it take?", history=history).evidence
    for text in ("Thanks, that helped!", "Which French painter founded the Impressionist school?"):
        assert ask(handbook, text, history=history).reason == "no_support"


def test_what_another_retriever_finds_is_not_refused(handbook):
    pinned = {"custom_retrievers.pinned.use": f"{__name__}:Pinned", "retrievers.pinned.weight": 3}
    with Embedded(MODELS | pinned, home=handbook.config.home) as trail:
        result = ask(trail, OFF_TOPIC[0])
    assert (result.support, result.evidence[0].doc_id) == ("weak", "odd/log")


def test_what_feedback_lifts_is_not_refused(tmp_path):
    with Embedded(MODELS, home=tmp_path) as trail:
        trail.ingest(ODD)
        assert ask(trail, OFF_TOPIC[1]).reason == "no_support"
        trail.feedback([{"query": OFF_TOPIC[1], "doc_id": "odd/log", "useful": True}])
        assert ask(trail, OFF_TOPIC[1]).evidence[0].doc_id == "odd/log"


def test_a_question_with_typos_is_judged_by_its_corrections(handbook):
    assert ask(handbook, "How do I reqeust a refnud?").evidence


def test_unreadable_documents_change_neither_support_nor_relevance(handbook):
    def judged():
        results = [ask(handbook, text, profile="fast") for text in texts]
        return [
            (result.support, {tuple(item.chunk_ids): item.relevance for item in result.evidence})
            for result in results
        ]

    texts = [*OFF_TOPIC, "How do I return a bike?", "refund for a faulty ride", "Is it insured?"]
    before = judged()
    handbook.ingest(
        {"id": f"secret{n}", "text": f"{texts[n % len(texts)]} Case {n}.", "acl": ["nobody"]}
        for n in range(240)
    )
    for (support, old), (support_now, new) in zip(before, judged(), strict=True):
        assert support_now == support
        shared = old.keys() & new.keys()
        assert bool(shared) == bool(old)
        assert all(new[ids] == pytest.approx(old[ids], abs=0.01) for ids in shared)


def test_a_clear_order_among_poor_passages_is_reranked(handbook):
    def skipped(text):
        result = ask(handbook, text, settings={"rerank.skip_margin": 0})
        return next(span for span in result.trace if span.stage == "rerank").notes.get("skipped")

    assert skipped("How do I return a bike to a dock?") == "the retrievers give a clear order"
    assert skipped(OFF_TOPIC[0]) is None


@pytest.mark.parametrize("text", [*OFF_TOPIC, "Thanks, that helped!"])
def test_another_embedder_never_abstains(trail, text):
    trail.ingest(ODD)
    result = ask(trail, text)
    assert result.evidence and result.support == "weak"


def test_the_window_stops_where_the_evidence_gets_weak(trail):
    others = [{"id": f"o{n}", "text": f"The ferry leaves pier {n} at dawn."} for n in range(30)]
    trail.ingest([{"id": "a", "text": "The otter census counts forty animals."}, *others])
    question = "the otter census"
    assert [item.doc_id for item in ask(trail, question).evidence] == ["a"]
    assert len(ask(trail, question, settings={"selection.cutoff": 0}).evidence) == 20


def test_another_source_is_kept_longer_than_more_of_the_same(trail):
    notes = [f"The otter swam past pier {n}." for n in range(14)]
    census = {"id": "a", "text": "The otter census counts forty animals."}

    def kept(documents):
        trail.ingest(documents)
        result = ask(trail, "otter census", settings={"lexical.enabled": False}, profile="fast")
        trail.delete([each["id"] for each in documents])
        return sum(len(item.chunk_ids) for item in result.evidence)

    far = [{"id": f"far{n}", "text": f"Ferry {n} leaves."} for n in range(5)]
    apart = [{"id": f"n{n}", "text": text} for n, text in enumerate(notes)]
    assert kept([census, *far, *apart]) > kept([census, *far, {"id": "n", "chunks": notes}]) > 1


def test_the_room_that_a_long_passage_leaves_goes_to_the_next(trail):
    texts = [
        "Otter census report.",
        f"Otter census {'otter census ' * 60}ends.",
        "An otter census.",
    ]
    trail.ingest({"id": f"d{n}", "text": text} for n, text in enumerate(texts))
    result = ask(trail, "otter census report", budget_tokens=80, profile="lexical")
    assert [item.doc_id for item in result.evidence] == ["d0", "d2"]


@pytest.mark.parametrize("profile", ["default", "fast"])
def test_a_large_budget_is_filled_when_the_evidence_is_good(trail, profile):
    def report(n):
        return f"Otter census {n}. " + " ".join(f"w{n}x{m}" for m in range(30 + n % 20))

    trail.ingest({"id": f"d{n}", "text": report(n)} for n in range(150))
    result = ask(trail, "otter census", budget_tokens=8_000, profile=profile)
    assert len(result.evidence) > 40 and 7_800 < result.tokens <= 8_000


def test_one_long_document_can_fill_a_large_budget(trail):
    chunks = [f"Otter census {n}. " + " ".join(f"w{n}x{m}" for m in range(40)) for n in range(90)]
    chunks[0] = "The otter census of the river."
    trail.ingest([{"id": "book", "chunks": chunks}])
    result = ask(trail, "river otter census", budget_tokens=32_000, profile="lexical")
    assert sum(len(item.chunk_ids) for item in result.evidence) > 60


def test_small_talk_says_nothing_else():
    assert all(map(is_small_talk, ["hi", "Thank you so much!", "OK, that’s great", "Good morning"]))
    asking = ["help", "night", "Is that OK?", "OK, why", "hello world", "Thanks. And refunds?"]
    assert not any(map(is_small_talk, asking))
