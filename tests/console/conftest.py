import pytest


@pytest.hookimpl(trylast=True)
def pytest_configure(config):
    config.pluginmanager.import_plugin(
        "tests.console.fixtures"
    )  # it imports models, so after Django is set up
