import pytest
from tests.diagnosis.planting import DIALS


@pytest.fixture
def dials(embedded):
    return embedded(DIALS)
