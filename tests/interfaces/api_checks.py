"""Our own check and hook for schemathesis, which loads this file."""

import schemathesis

from tests.contracts.test_wording import DECODERS_WORDS


@schemathesis.check
def refusals_are_in_plain_words(ctx, response, case):
    if 400 <= response.status_code < 500:
        assert not DECODERS_WORDS.search(response.text), response.text


@schemathesis.hook
def before_call(ctx, case, kwargs):
    """The trace stream never ends unless it is told to."""
    if case.path.endswith("/trace"):
        case.query = {**(case.query or {}), "seconds": 0.01}
