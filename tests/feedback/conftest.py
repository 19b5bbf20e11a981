from datetime import UTC, datetime

import pytest
import time_machine


@pytest.fixture
def clock():
    """It stands still, on a Monday, until a test shifts it."""
    with time_machine.travel(datetime(2030, 1, 7, 9, tzinfo=UTC), tick=False) as traveller:
        yield traveller
