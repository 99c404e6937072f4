import pytest

from evitrail_workers.interfaces.cli import main


@pytest.fixture
def ingest(cli, capsys):
    """The command, run in this process. Gives all that it printed."""

    def run(*arguments, status=0):
        found = main(["ingest", *arguments])
        printed = "".join(capsys.readouterr())
        assert status in (None, found), printed
        return printed

    return run


@pytest.fixture
def acls(trail):
    """Each live document's permissions."""
    return lambda: {each.id: each.acl for each in trail.all_documents()}
