"""What the retrievers make of a query: the documents that it names, and its typos."""

import random

import pytest
from tests.store.searching import view_of

from evitrail.documents import document_of
from evitrail_workers.retrievers.lexical import spelling
from evitrail_workers.retrievers.lexical.reading import read
from evitrail_workers.retrievers.lexical.vocabulary import Vocabulary
from evitrail_workers.stages.factory import build_stage
from evitrail_workers.store.passages import Access
from evitrail_workers.store.recipe import Recipe
from evitrail_workers.text.analyser import analyser_for

PARTIES = ["Quillon", "Brevara", "Tessaly", "Orvane", "Maldren", "Zephyra", "Kolvig", "Drummel"]
CLAUSES = [
    "Invoices are payable within thirty days of receipt.",
    "Either side may terminate with ninety days of written notice.",
    "Liability is capped at the fees of one year.",
]


def contract(party, **fields):
    opening = f"Supply Agreement between {party} and the Buyer. {party} is the Supplier."
    chunks = [opening, *CLAUSES, f"Signed for {party}, by {party}'s director."]
    return {
        "id": f"c{PARTIES.index(party)}",
        "title": "Supply Agreement",
        "chunks": chunks,
    } | fields


@pytest.fixture
def contracts(trail):
    trail.ingest(map(contract, PARTIES))
    return trail


@pytest.fixture
def rankings(planned):
    def search(trail, text, part="lexical", **fields):
        return build_stage(part, trail.pipeline.resources).run(planned(text, **fields)).rankings[0]

    return search


def order(trail, text, **fields):
    result = trail.ask(text, profile="fast", explain=True, deadline_ms=60_000, **fields)
    assert result.status == "ok", result.error
    return next(span.detail.ranking for span in result.trace if span.stage == "fusion")


@pytest.mark.parametrize(
    "text",
    [
        "In Tessaly's Supply Agreement, how much notice is needed to terminate?",
        "How much notice does the Tessaly agreement need to terminate?",
        "how much notice is needed to terminate under the agreement with tessaly",
    ],
)
def test_a_name_chooses_the_document_and_the_rest_the_passage(contracts, rankings, text):
    assert order(contracts, text)[0] == "c2#2"
    ranking = rankings(contracts, text)
    assert ranking.named and "tessaly" not in ranking.question.lower()
    assert ranking.term_weights["termin"] > ranking.term_weights["tessali"]


def test_two_documents_can_be_named(contracts):
    best = order(
        contracts, "Compare how liability is capped in the Orvane agreement or the Kolvig agreement"
    )[:2]
    assert sorted(best) == ["c3#3", "c6#3"]


def test_a_party_alone_chooses_the_document_and_stays_in_the_question(contracts, rankings):
    text = "Can Tessaly terminate with written notice?"
    assert order(contracts, text)[0] == "c2#2"
    assert rankings(contracts, text).question == text


def test_a_wrong_guess_does_not_hide_the_answer(contracts):
    filler = [f"Schedule {number} lists the spare parts." for number in range(40)]
    contracts.ingest(contract("Tessaly", chunks=contract("Tessaly")["chunks"] + filler))
    contracts.ingest({"id": "n1", "text": "The Tessaly warehouse flooded and its stock was lost."})
    assert "n1#0" in order(contracts, "When was stock lost as the Tessaly warehouse flooded?")[:3]


def test_a_whole_title_is_not_taken_for_the_opening_of_a_longer_document(contracts, rankings):
    text = "When does Tessaly Harbour open?"
    assert rankings(contracts, text).named
    harbour = {"id": "h1", "title": "Tessaly Harbour", "text": "Boats may enter from six."}
    contracts.ingest(harbour | {"acl": ["pilots"]})
    assert rankings(contracts, text).named
    assert not rankings(contracts, text, principals=["pilots"]).named
    assert order(contracts, text, principals=["pilots"])[0] == "h1#0"
    assert rankings(contracts, "Can Tessaly terminate?", principals=["pilots"]).named


def test_a_question_that_names_nothing_is_left_alone(contracts, rankings):
    ranking = rankings(contracts, "When does the Supply Agreement make invoices payable?")
    assert not ranking.named and not ranking.question


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Summarise heron-survey.md", "notes/heron-survey.md"),
        ("what was checked in notes/otter-survey.md?", "notes/otter-survey.md"),
        ("What was checked at Mill Lane?", "sites/Mill Lane/report.md"),
        ("What was checked for offboarding?", "7"),
        ("bluebook", "8"),
        ("What does the lock keeping page say?", "9"),
    ],
)
def test_paths_tags_and_aliases_are_searched(trail, text, expected):
    documents = [
        {"id": "notes/heron-survey.md"},
        {"id": "notes/heron-census.md"},
        {"id": "notes/otter-survey.md"},
        {"id": "sites/Mill Lane/report.md"},
        {"id": "sites/Mill Road/report.md"},
        {"id": "7", "metadata": {"tags": ["hr", "offboarding"]}},
        {"id": "8", "metadata": {"aliases": "Bluebook, Old rules"}},
        {"id": "9", "source": "https://example.com/guide/lock%20keeping.html"},
    ]
    trail.ingest([each | {"text": "The gate was checked."} for each in documents])
    assert document_of(order(trail, text)[0]) == expected


def test_one_shared_character_names_no_document(trail, rankings):
    trail.ingest([{"id": "请假.md", "text": "每年十天。"}, {"id": "报销.md", "text": "每月一次。"}])
    assert not rankings(trail, "请问每月几次").named
    assert rankings(trail, "请假.md 每年几天").named


def test_a_serial_number_is_no_name(trail, rankings):
    trail.ingest([{"id": "12", "text": "ferry"}, {"id": "13", "text": "tram"}])
    assert rankings(trail, "12").chunk_ids == []


def test_a_repeated_word_counts_each_time(trail, rankings):
    trail.ingest([{"id": "1", "text": "ferry"}, {"id": "2", "text": "tram"}])
    ranking = rankings(trail, "ferry tram tram")
    assert ranking.chunk_ids == ["2#0", "1#0"]
    assert ranking.scores[0] == pytest.approx(2 * ranking.scores[1])


@pytest.mark.parametrize("typo", ["liabiltiy", "liablity", "liabbility", "liabolity"])
def test_a_typo_is_corrected_for_both_retrievers(contracts, rankings, typo):
    assert rankings(contracts, f"{typo} fees").corrections == {typo: "liability"}
    for part in ("lexical", "dense"):
        right = rankings(contracts, "liability fees", part)
        assert rankings(contracts, f"{typo} fees", part).scores == right.scores


@pytest.mark.parametrize(
    "text",
    [
        "liablity_cap fees",
        "liablity-7 fees",
        "config.liablity fees",
        '"liablity" fees',
        "fees of Kolvik",
        "liablity invoices",
        "liablity invoces recipt",
    ],
)
def test_identifiers_names_and_words_without_company_are_not_corrected(contracts, rankings, text):
    assert rankings(contracts, text).corrections == {}


def test_a_real_word_is_not_corrected(trail):
    trail.ingest({"id": "1", "text": "parenteral feeding"})
    vocabulary = Vocabulary(view_of(trail, "lexical"), Access([]))
    english = analyser_for("english")
    assert spelling.corrections("parentral", vocabulary, english, lambda word: False)
    assert not spelling.corrections("parentral", vocabulary, english, lambda word: True)


def test_an_unreadable_document_neither_corrects_nor_is_named(contracts, rankings):
    secret = {"id": "plans/halcyon.md", "text": "takeover liablity", "acl": ["board"]}
    questions = ["takeovr", "liablity", "What is in halcyon.md?"]

    def readings(**fields):
        found = (rankings(contracts, text, **fields) for text in questions)
        return [(each.corrections, each.named, each.question) for each in found]

    before = readings()
    contracts.ingest(secret)
    assert readings() == before
    board = readings(principals=["board"])
    assert board[0][0] == {"takeovr": "takeover"} and not board[1][0] and board[2][1]


def test_deltas_and_shards_score_as_one_fresh_index(embedded, tmp_path):
    chance = random.Random(3)
    changed = embedded({"workers.lexical.shards": 3, "workers.dense.shards": 2})
    final = {}
    for _ in range(25):
        party = chance.choice(PARTIES)
        document = contract(party, source=f"deals/{chance.choice(['north', 'south'])}/{party}.pdf")
        if chance.random() < 0.2:
            changed.delete([document["id"]])
            final.pop(document["id"], None)
        else:
            changed.ingest(document)
            final[document["id"]] = document
        changed.ask("notice", profile="fast")
    fresh = embedded(home=tmp_path / "fresh")
    fresh.ingest(final.values())
    assert len(view_of(changed, "lexical").layers) > 1

    def hits(trail, text):
        evidence = trail.ask(text, profile="fast", deadline_ms=60_000).evidence
        return [(each.chunk_ids, each.found_by) for each in evidence]

    for party in PARTIES:
        text = f"How is liabilty capped in the {party} agreement?"
        assert hits(changed, text) == hits(fresh, text) != []


def test_pasted_text_is_read_as_it_is(contracts, planned):
    plan = planned("Tessaly liablity fees " + "and so on " * 30).plan
    recipe = Recipe.of(contracts.pipeline.resources.topology)
    [reading] = read(view_of(contracts, "lexical"), Access([]), recipe, plan, plan.variants)
    assert not reading.corrections and not reading.doc_ids


def test_a_german_noun_is_no_name_but_a_party_is(embedded):
    trail = embedded({"corpus.language": "german"})
    opening = "Der Vertrag regelt die Miete mit Tessaly Logistik für ein Lager."
    clauses = ["Die Frist beträgt drei Monate.", "Die Kaution ist sofort fällig."]
    others = [{"id": f"n{at}", "text": f"Hinweis {at} zur Frist."} for at in range(5)]
    trail.ingest([{"id": "v1", "chunks": [opening, *clauses]}, *others])

    def names_documents(text):
        return any("names_documents" in span.notes for span in trail.ask(text).trace)

    assert names_documents("Wie lang ist die Frist bei Tessaly?")
    assert not names_documents("Wie lang ist die Frist für das Lager?")
