"""Questions as people type them into a chat."""

import random

import pytest

from evitrail_workers.stages.gist import gists

QUESTION = "How long may a bike be kept?"
BEFORE = ["Hi there! ", "Hello team, ", "Sorry to bother you. ", "Hope you are well. ", "Hey! "]
LEAD_INS = ["", "Quick question: ", "Could you please tell me: ", "I was wondering, "]
AFTER = [" Thanks in advance!", " Answer in one sentence.", " Cite your sources.", "\nBest, Kim"]


def wordings(text):
    return [(variant.kind, variant.text) for variant in gists(text)]


@pytest.mark.parametrize("seed", range(20))
def test_courtesies_and_instructions_are_left_out(seed):
    draw = random.Random(seed)
    parts = [draw.choice(BEFORE), draw.choice(LEAD_INS), QUESTION, *draw.sample(AFTER[:3], 2)]
    assert wordings("".join([*parts, draw.choice(AFTER)])) == [("plain", QUESTION)]


def test_a_shouted_sentence_is_lowered_but_a_code_is_not():
    assert wordings(QUESTION.upper()) == [("plain", QUESTION)]
    assert wordings("ERR-404 SLA") == []


def test_a_question_is_also_searched_without_its_story():
    assert wordings(f"We got in late from Leeds. {QUESTION}") == [("question", QUESTION)]


@pytest.mark.parametrize(
    "text",
    [
        QUESTION,
        "Thanks, that helped!",
        "Thanks for the refund. When does it arrive?",
        "The dock blinks red. Why is that?",
        "The bike was stolen. Who pays?",
        "Who won Roe v. Wade?",
        "Sorry to ask, but is a helmet included?",
        "Hello world in Rust",
    ],
)
def test_words_that_hold_the_subject_stay(text):
    assert wordings(text) == []


@pytest.mark.parametrize(
    "opening",
    [
        "Sorry to say the bike was stolen.",
        "Any help with a flat battery would be great.",
        "Hope you can explain the amber light.",
        "Cite the refund policy.",
        "Hi bike stolen.",
    ],
)
def test_a_courtesy_or_instruction_with_a_subject_is_still_reranked(planned, opening):
    message = f"{opening} Who pays?"
    assert planned(message).plan.question == message


def test_the_reranker_reads_the_plain_wording(planned):
    message = f"Hi there! {QUESTION} Thanks in advance!"
    plan = planned(message).plan
    assert ([variant.text for variant in plan.variants], plan.question) == (
        [message, QUESTION],
        QUESTION,
    )
    assert planned(message, {"understanding.variants": 1}).plan.question == message
