"""Nothing of one collection shows in another, on any route and with any key."""

import re

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from evitrail_workers.backend.operations import OPERATIONS
from evitrail_workers.interfaces.http.routing import all_routes
from tests.contracts.test_wording import DECODERS_WORDS
from tests.interfaces.serving import DOCUMENTS
from tests.interfaces.tenants import GRANTS, IDS, Asking, Tenant

ROUTES = all_routes()
ON_A_COLLECTION = [route for route in ROUTES if "{collection}" in route.paths[-1]]
# Of the default collection, which neither tenant may use.
SHARED_MARKS = [DOCUMENTS[0]["title"], DOCUMENTS[2]["id"]]
# Each of these must show a tenant its own mark, or the absence of the other's would say little.
SHOWING = ("query", "gaps", "trace", "list_requests", "mcp search", "run list_feedback", "label")
TOOLS = ("search", "read_source", "feedback")
OPTIONAL = ("filter", "limit", "request", "search", "text", "principal", "dry_run")


@pytest.fixture(scope="module", params=["in_process", "on_streams"])
def tenants(request):
    server = request.getfixturevalue(request.param)
    pair = (Tenant(server, "oakwood", "quokka"), Tenant(server, "elmfield", "narwhal"))
    for tenant in pair:
        tenant.fill()
    yield pair
    for tenant in pair:
        tenant.leave()


def check_nothing_shows(answer, other):
    status, text = answer
    assert status < 500, text
    assert [mark for mark in (other.mark, other.name, *SHARED_MARKS) if mark in text] == [], text
    assert not DECODERS_WORDS.search(text), text


def variations(route):
    """Each way to use a route: its name, its request, and whether a bound key must be refused."""
    if "{operation}" in route.path:
        each = OPERATIONS.items()
        return [(f"run {name}", Asking(operation=name), not op.is_confined) for name, op in each]
    if route.name == "mcp":
        return [(f"mcp {tool}", Asking(tool=tool), False) for tool in TOOLS]
    return [(route.name, Asking(), route.scope == "deployment")]


def test_every_route_answers_a_tenant_with_nothing_of_the_other(tenants):
    own, other = tenants
    before = other.holdings()
    shown = {}

    def both_talk():
        other.talk()
        own.talk()

    # The drop comes last, so that each of the others has something to show.
    for route in sorted(ROUTES, key=lambda route: route.name == "drop_collection"):
        for name, asking, is_refused in variations(route):
            keys = list(own.keys.values())
            if route.method == "GET" and route.scope == "collection":
                # The deployment's operator too is shown only the collection that it asks about.
                keys.append("operator")
            answers = [own.send(key, route, own.name, asking, both_talk) for key in keys]
            for answer in answers:
                check_nothing_shows(answer, other)
            statuses = {status for status, _ in answers}
            assert statuses == {403} if is_refused else 200 in statuses, (name, answers)
            shown[name] = "".join(text for _, text in answers)
    own.fill()
    assert other.holdings() == before
    assert [name for name in SHOWING if own.mark not in shown[name]] == []


def test_a_key_cannot_tell_another_collection_from_one_that_does_not_exist(tenants):
    own, other = tenants
    before = other.holdings()
    for route in ON_A_COLLECTION:
        for key in (*own.keys.values(), "staff", "oak"):
            status, text = own.send(key, route, other.name, Asking())
            absent = own.send(key, route, "nowhere", Asking())
            assert (403, text.replace(other.name, "nowhere")) == absent and status == 403
        assert own.send(own.keys["admin"], route, None, Asking())[0] == 403
    assert other.holdings() == before


def test_metrics_hold_no_text_of_either(tenants):
    text = re.sub(r'key="[^"]*"', "", tenants[0].server.get("/metrics").text)
    assert [each for each in tenants if each.mark in text or each.name not in text] == []


ASKINGS = st.builds(
    Asking,
    id=st.sampled_from([*IDS, "kb/none.md", "rota", "kb/"]),
    words=st.sampled_from(
        ["rota", "rota {mark}", "locker {mark}", "quoka narwal", "canteen", "rtoa"]
    ),
    stated=st.frozensets(st.sampled_from(OPTIONAL), max_size=3),
    operation=st.sampled_from(list(OPERATIONS)),
    tool=st.sampled_from(TOOLS),
    is_broken=st.sampled_from([False] * 5 + [True]),
)
STEPS = st.tuples(st.sampled_from(list(GRANTS)), st.sampled_from(ROUTES), ASKINGS)


# The server keeps what earlier examples did, so a shrunk example would mislead.
@settings(max_examples=25, phases=[Phase.generate])
@given(is_first=st.booleans(), steps=st.lists(STEPS, min_size=4, max_size=8))
def test_whatever_one_tenant_does_the_other_is_neither_seen_nor_changed(tenants, is_first, steps):
    own, other = tenants if is_first else tenants[::-1]
    probe = {"text": "rota locker", "principals": ["staff"], "record": False, "deadline_ms": 60_000}

    def state():
        result = other.server.post(f"/v1/collections/{other.name}/query", probe).json()
        return other.holdings(), result["evidence"]

    before = state()
    for kind, route, asking in steps:
        answer = own.send(own.keys[kind], route, own.name, asking)
        check_nothing_shows(answer, other)
        if route.name == "drop_collection" and answer[0] == 200:
            assert own.mark not in str(own.holdings())
            own.fill()
    assert state() == before and before[1]
