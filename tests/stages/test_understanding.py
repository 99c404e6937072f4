import pytest

from evitrail import Turn

SYNONYMS = {"understanding.synonyms": {"PTO": ["paid time off"]}}
YEAR = {"understanding.filter_rules": [{"pattern": r"\b(20\d\d)\b", "filter": {"year": "$1"}}]}


def texts(envelope):
    return [variant.text for variant in envelope.plan.variants]


@pytest.mark.parametrize(
    "text", ["ERR-404", "what is getUserId", '"amber light" meaning', "v1.2.3 changes", "SLA terms"]
)
def test_codes_quotes_and_acronyms_favour_lexical(planned, text):
    plan = planned(text).plan
    assert (plan.intent, plan.weights["lexical"] > 1) == ("lookup", True)


def test_a_sentence_favours_dense(planned):
    plan = planned("How long can I keep a bike before I pay more?").plan
    assert (plan.intent, plan.weights["lexical"] < 1) == ("question", True)


def test_synonyms_work_both_ways(planned):
    assert texts(planned("pto rules", SYNONYMS)) == ["pto rules", "pto rules paid time off"]
    assert texts(planned("paid time off", SYNONYMS))[1] == "paid time off PTO"
    assert texts(planned("laptop", SYNONYMS)) == ["laptop"]


def test_a_compound_question_is_split(planned):
    text, split = (
        "How do returns work and what does a day pass cost?",
        {"understanding.split": True},
    )
    assert texts(planned(text, split)) == [
        text,
        "How do returns work",
        "what does a day pass cost?",
    ]
    assert len(texts(planned("What do bikes and helmets cost?", split))) == 1


def test_a_question_is_restated(planned):
    envelope = planned("What is the late fee?", {"understanding.restate": True})
    assert texts(envelope) == ["What is the late fee?", "the late fee is"]


def test_at_most_three_variants_with_the_original_first(planned):
    text = "What is PTO and how do I claim it?"
    everything = SYNONYMS | {"understanding.split": True, "understanding.restate": True}
    envelope = planned(text, everything, history=[Turn("user", "holidays")])
    assert len(texts(envelope)) == 3
    assert (texts(envelope)[0], envelope.plan.variants[0].context) == (text, [])


def test_a_follow_up_finds_its_subject_in_the_history(trail):
    trail.ingest(
        [{"id": "a", "text": "Helmets cost twenty."}, {"id": "b", "text": "Lights cost ten."}]
    )
    for subject, expected in (("helmets", "a"), ("lights", "b")):
        history = [{"role": "user", "text": f"Do you sell {subject}?"}]
        assert trail.ask("what do they cost?", history=history).evidence[0].doc_id == expected


def test_an_implied_filter_only_narrows(trail):
    trail.ingest(
        {"id": f"{site}-{year}", "text": "fees", "site": site, "year": year}
        for site in ("north", "south")
        for year in (2024, 2025, 2026)
    )

    def found(text, **fields):
        settings = YEAR | {"selection.drop_duplicates": False}
        return {item.doc_id for item in trail.ask(text, settings=settings, **fields).evidence}

    assert found("fees in 2025", filter={"site": "south"}) == {"south-2025"}
    assert found("fees 2025 or 2026", filter={"site": "south"}) == {"south-2025", "south-2026"}
    assert found("fees in 2025", filter={"year": 2026}) == set()


def test_a_pasted_ticket_is_a_passage_and_its_truncation_is_traced(trail):
    trail.ingest([{"id": "a", "text": "The dock jams."}, {"id": "b", "text": "The app crashes."}])
    result = trail.ask("The dock jams every morning. " * 60, settings={"rerank.skip": False})
    notes = {span.stage: span.notes for span in result.trace}
    assert notes["dense"]["encoded_as"] == "passage"
    assert "query_truncated_to_characters" in notes["rerank"]
    assert result.evidence[0].doc_id == "a"
