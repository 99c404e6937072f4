"""A file that was meant to be restricted never becomes public by a spelling mistake."""

import pytest
from tests.ingest.syncing import save

FIELDS = {
    "acll: [board]": "acll",
    "aci: [board]": "aci",
    "private: true": "private",
    "Restricted: yes": "Restricted",
    "visibility: internal": "visibility",
    "viewers: [board]": "viewers",
    "allowed: [board]": "allowed",
    "access: board": "access",
    "roles: [board]": "roles",
    "groups: [board]": "groups",
    "principal: user:4711": "principal",
    "principal: [4711]": "principal",
    "public: false": "public",
    "metadata: {ACL: [board]}": "ACL",
    "security: {acl: [board]}": "security",
    "site: {acl: [board]}": "site.acl",
}
FILES = {f"---\n{field}\n---\ntram": name for field, name in FIELDS.items()} | {
    "<!-- Copyright -->\n---\nacl: [board]\n---\ntram": "acl",
    "<!-- Copyright -->\n\n+++\nprivate = true\n+++\ntram": "private",
    "--\nacl: [board]\n---\ntram": "acl",
    "—\ntitle: Plan\nacl: board\n—\ntram": "acl",
    "acl: board\n\ntram": "acl",
    "---\ntitle: Plan\n---\n---\nacl:\n  - board\n---\ntram": "acl",
}


@pytest.mark.parametrize(("text", "name"), FILES.items())
def test_a_lookalike_is_refused_by_name_until_permissions_are_stated(ingest, acls, text, name):
    save("kb/a.md", text)
    assert f"'{name}' looks like a restriction" in ingest("kb", status=1)
    assert acls() == {}
    ingest("kb", "--acl", "staff")
    ingest("kb")
    assert acls() == {"kb/a.md": ["staff"]}


@pytest.mark.parametrize(
    "text",
    [
        "---\nprivate: false\nvisibility: public\ngroups: []\nrole: admin\n---\ntram",
        "---\nmetadata: {groups: [bikes]}\n---\ntram",
        "---\nacl: ['*']\nprivate: true\n---\ntram",
        "# Front matter\n\n```\n---\nacl: [board]\n---\n```\n",
        "# Glossary\n\nACL: a list of readers.\nAccess: by the side door.",
    ],
)
def test_what_restricts_nothing_is_read(ingest, acls, text):
    save("kb/a.md", text)
    ingest("kb")
    assert acls() == {"kb/a.md": ["*"]}


def test_a_loans_principal_is_no_reader(ingest, acls):
    save("kb/plan.csv", 'Month,Principal,Interest\nMay,"$1,200.50",14\nJune,1190,13\n')
    save("kb/loans.csv", "id,text,principal\nr1,A van,25000\n")
    ingest("kb")
    assert acls() == {"kb/plan.csv": ["*"], "r1": ["*"]}


def test_misspelling_a_files_acl_keeps_its_permissions(ingest, acls):
    save("kb/a.md", acl=["board"])
    ingest("kb", "--acl", "staff")
    save("kb/a.md", "---\nacll: [board]\n---\ntram")
    assert "keeps its stored permissions (board)" in ingest("kb", "--acl", "staff")
    assert acls() == {"kb/a.md": ["board"]}


def test_events_and_rows_are_judged_alike(ingest, trail, acls):
    trail.ingest([{"id": "open", "text": "tram"}, {"id": "closed", "text": "tram", "acl": ["x"]}])
    events = [{"id": id, "text": "bus", "private": True} for id in ("new", "open", "closed")]
    statuses = [receipt.status for receipt in trail.ingest(events, check=False)]
    assert statuses == ["rejected", "rejected", "stored"]
    save("rows.csv", "id,text,Visibility\nr1,tram,public\nr2,tram,internal\n")
    assert "rows.csv:3: r2: 'visibility'" in ingest("rows.csv", status=1)
    assert acls() == {"open": ["*"], "closed": ["x"], "r1": ["*"]}


@pytest.mark.parametrize("acl", [["x" * 1_001], [f"{n:0200}" for n in range(6_000)]])
def test_permissions_have_a_size_limit(trail, acl):
    [receipt] = trail.ingest({"id": "a", "text": "tram", "acl": acl}, check=False)
    assert "1000" in receipt.error.replace(",", "")


def test_field_names_have_a_size_limit(ingest, trail):
    nested = {"a" * 600: [{"b" * 600: 1}]}
    [receipt] = trail.ingest({"id": "a", "text": "tram", "metadata": nested}, check=False)
    assert "a field's name has 1,201 characters" in receipt.error
    assert "a field's name" in trail.ask("tram", filter={"a" * 1_001: 1}).error
    save("kb/a.md", f"+++\n{'a.' * 40_000}a = 1\n+++\ntram")
    assert "a line has 40,000 dots" in ingest("kb", status=1)
