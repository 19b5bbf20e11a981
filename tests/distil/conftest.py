import pytest

from harness.chat import running_chat


@pytest.fixture
def model(owner, monkeypatch):
    """A scripted model, which the tenant has named."""
    with running_chat() as chat:
        for name, value in chat.environment.items():
            monkeypatch.setenv(name, value)
        owner.ok("PATCH", "/v1/settings", {"chat_model": "scripted"})
        yield chat
