import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evitrail import InvalidInput
from evitrail_workers.text.analyser import analyser_for
from evitrail_workers.text.language import is_english
from evitrail_workers.text.sentences import sentence_spans

terms = analyser_for("english").terms


@pytest.mark.parametrize(
    ("document", "query"),
    [
        ("got ERR-404.", "err-404"),
        ("got ERR-404.", "404"),
        ("got ERR-404.", "ERR404"),
        ("(since v1.2.3)", "1.2.3"),
        ("api.getUserId()", "getUserId"),
        ("api.getUserId()", "getuserid"),
        ("api.getUserId()", "user id"),
        ("get_user_id", "getUserId"),
        ("HTTPServer", "http server"),
        ("in C++, or C#", "c++"),
        ("C++17", "C++"),
        ("C/C++", "C++"),
        ("plots in R", "r"),
        ("the IT desk", "IT"),
        ("Café running", "cafe runs"),
        (unicodedata.normalize("NFD", "Ångström"), "ångström"),
        ("ＡＢＣ ﬁle", "abc file"),
        ("the company’s co\u00adoperation", "company cooperation"),
        ("黑豹队的防守只丢了308分", "防守 308"),
        ("東京タワーの高さ", "タワー"),
        ("ทีมรับของแพนเธอร์ส", "แพนเธอร์ส"),
        ("भारत की राजधानी", "राजधानी"),
        ("서울에서 만나요", "서울"),
        ("كَتَبَ", "كتب"),
        ("Tromsø, Łódź, Sæby and Marcœur", "Tromso Lodz Saeby Marcoeur"),
        ("ÆRØ", "aero"),
        ("Mühlbröck", "Muehlbroeck"),
        ("Mühlbröck", "Muhlbrock"),
        ("Århus", "Aarhus"),
        ("$2,500.50 or 1,20,000", "2500.50 120000"),
        ("2500 litres", "2,500"),
        ("12\u202f000 litres", "12,000"),
        ("ports 80,443", "443"),
        ("12,345", "12345"),
    ],
)
def test_a_query_matches_in_full(document, query):
    assert terms(query)
    assert set(terms(query)) <= set(terms(document))


@pytest.mark.parametrize(
    ("document", "query"),
    [
        ("v12.3", "v1.2.3"),
        ("ERR-405 at 404 Main", "ERR-404"),
        ("C and C#", "C++"),
        ("किताब", "कातिब"),
        ("2,500", "500"),
        ("2.500", "2500"),
        ("1,2,300", "2300"),
        ("due", "du"),
        ("poet", "pot"),
    ],
)
def test_a_near_miss_lacks_the_whole_term(document, query):
    assert set(terms(query)) - set(terms(document))


def test_an_umlaut_finds_its_spelling_without_one():
    assert set(terms("Mueller")) < set(terms("Müller"))
    german = analyser_for("german").terms
    assert german("Müller 2.500") == german("Mueller 2500")


def test_the_language_chooses_the_stemmer():
    assert analyser_for("german").terms("Katzen") == analyser_for("german").terms("Katze")
    assert analyser_for("none").terms("the cats") == ["the", "cats"]
    with pytest.raises(InvalidInput, match="german"):
        analyser_for("klingon")


@given(st.text())
def test_composed_and_decomposed_text_give_the_same_terms(text):
    assert terms(unicodedata.normalize("NFC", text)) == terms(unicodedata.normalize("NFD", text))


@given(st.text(alphabet='aB .?\n。"'))
def test_sentences_tile_their_text(text):
    assert "".join(text[start:end] for start, end in sentence_spans(text)) == text


def test_abbreviations_and_numbers_end_no_sentence():
    text = "Dr. J. Doe paid 3.50, e.g. Monday. Was it due? 是。对"
    assert [text[start:end].strip() for start, end in sentence_spans(text)] == [
        "Dr. J. Doe paid 3.50, e.g. Monday.",
        "Was it due?",
        "是。",
        "对",
    ]


@pytest.mark.parametrize(
    "text",
    [
        "bike dock error",
        "What is TNF-α?",
        "Who founded Los Angeles?",
        "El Niño",
        "van der Waals forces",
    ],
)
def test_english(text):
    assert is_english(text)


@pytest.mark.parametrize(
    "text", ["Wie viele Punkte gab es?", "¿Dónde está la estación?", "防守丢了多少分", "где вокзал"]
)
def test_other_languages(text):
    assert not is_english(text)


@given(
    st.from_regex(r"[a-zA-Z0-9]([a-zA-Z0-9ü_./,:-]{0,10}[a-zA-Z0-9])?", fullmatch=True),
    st.sampled_from(["({})", "{},", '"{}".', "[{}];", "{}%", "“{}”", "*{}*"]),
)
def test_punctuation_around_a_word_changes_none_of_its_terms(word, wrapped):
    assert terms(wrapped.format(word)) == terms(word)
