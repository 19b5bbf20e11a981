import pytest

from harness.sites import Site


@pytest.fixture
def site(settings):
    with Site() as site:
        settings.OUTBOUND_ALLOW, settings.FETCH_PAUSE_SECONDS = [site.host], 0
        yield site
