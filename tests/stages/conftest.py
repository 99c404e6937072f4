import pytest

from evitrail import Query
from evitrail.topology import Topology
from evitrail_workers.pipeline.admission import Admission
from evitrail_workers.pipeline.running import wall_clock
from evitrail_workers.stages.understanding import UnderstandingStage


@pytest.fixture
def planned():
    """An envelope that has been through understanding."""

    def plan(text="question", settings=None, **fields):
        query = Query(text=text, settings=settings or {}, **fields)
        return UnderstandingStage().run(Admission(Topology()).admit(query, "key", wall_clock()))

    return plan
