"""An option's or a setting's own entry outranks any mention of it."""

import pytest

from evitrail_workers.text.entries import entry_at, names_in

FILLER = "It is read from the index, and is left alone where the working tree has changed. " * 4
OPTIONS = {
    "-N, --intent": f"Unlike what --dry-run would do for tool add, this adds. {FILLER}",
    **{f"--other-{letter}": f"Has no use with --all or -n. {FILLER}" for letter in "abcdef"},
    "-n, --dry-run": "Only shows the files.",
    "-a, --all": "Takes every file.",
    "core.maxAge": "Days to keep.",
}
LAYOUTS = {
    "md": "{term}\n: {text}\n\n",
    "adoc": "{term}::\n\t{text}\n\n",
    "txt": "  {term}    {text}\n",
}


@pytest.mark.parametrize("extension", LAYOUTS)
def test_the_entry_comes_first_and_survives_a_small_budget(trail, extension):
    def manual(command, options):
        entries = (LAYOUTS[extension].format(term=term, text=options[term]) for term in options)
        return {"id": f"tool-{command}.{extension}", "text": "Options\n\n" + "".join(entries)}

    rival = {"-n, --dry-run": "Does a dry run, to see what tool add would do.", "-q": "Quiet."}
    trail.ingest([manual("add", OPTIONS), manual("push", rival)])
    for question, answer in [
        ("what does --dry-run do for tool add", "Only shows the files."),
        ("tool add -n", "Only shows the files."),
        ("In tool add, what is `-N` for?", "this adds."),
        ("explain --all in tool add", "Takes every file."),
        ("How do I set core.maxAge?", "Days to keep."),
        ("what does --dry-run do for tool push", "Does a dry run"),
    ]:
        first = trail.ask(question, budget_tokens=120).evidence[0]
        assert answer in first.text, question


@pytest.mark.parametrize(
    "line",
    [
        "-f, --force",
        "--[no-]force",
        "      --force=WHEN     overwrite",
        "--force <reason>::",
        "- `--force`: overwrites the file.",
        "| **--force** | overwrites the file |",
        "### --force",
    ],
)
def test_a_term_is_an_entry(line):
    assert entry_at(f"Options\n\n{line}\n", "--force") == len("Options\n\n") + len(line) - len(
        line.lstrip()
    )


@pytest.mark.parametrize(
    "text",
    [
        "Pass --force to overwrite.",
        "To overwrite, pass\n--force as the first argument and wait",
        "To overwrite, pass\n--force too.",
        "--force-with-lease\n: Checks first.",
        "```\n--force\n```",
    ],
)
def test_a_mention_is_no_entry(text):
    assert entry_at(text, "--force") is None


def test_only_punctuated_words_are_names():
    question = "Is `--color=auto`, e.g. in a well-known core.pager, like -p or GIT_DIR?"
    assert names_in(question) == ["--color", "core.pager", "-p", "GIT_DIR"]
