import pytest

from harness.provider import running_provider
from recall.embedders import registry


@pytest.fixture
def provider(monkeypatch, tmp_path):
    """Every hosted embedder talks to a new loopback server, and has no tiktoken vocabulary."""
    local = {key: embedder for key, embedder in registry._loaded.items() if key[1].startswith("local/")}
    monkeypatch.setattr(registry, "_loaded", local)
    monkeypatch.setenv("TIKTOKEN_CACHE_DIR", str(tmp_path))
    with running_provider() as provider:
        for name, value in provider.environment.items():
            monkeypatch.setenv(name, value)
        yield provider
