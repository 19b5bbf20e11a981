"""A real `recalld serve`, and other people's tools at pinned versions, which are kept in pytest's cache."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from harness.service import start_service
from recall.embedders import DEFAULT_EMBEDDER, get_embedder

HERE = Path(__file__).parent


@pytest.fixture(scope="session")
def service():
    # A fuzzer names embedders at random. Once the model is fetched, the service may look for no other.
    get_embedder(DEFAULT_EMBEDDER).embed_query("ready")
    offline = {"HF_HUB_OFFLINE": "1", "OPENAI_API_KEY": "", "OPENAI_BASE_URL": "", "MISTRAL_API_KEY": ""}
    with start_service(
        env={**offline, "RECALLD_EMBEDDER": DEFAULT_EMBEDDER, "RECALLD_WORKERS": "1"}
    ) as service:
        yield service


@pytest.fixture
def environment(service):
    """That of a user's program, with the owner's key of a new tenant."""
    inherited = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    return {**inherited, "RECALLD_URL": service.url, "RECALLD_API_KEY": service.new_tenant().api_key}


@pytest.fixture(scope="session")
def python_tools(pytestconfig):
    """The `bin` of an environment that has requirements.txt."""
    programs = pytestconfig.cache.mkdir("python-tools") / "bin"
    if not (programs / "pip").exists():
        subprocess.run([sys.executable, "-m", "venv", programs.parent], check=True)
    subprocess.run(
        [programs / "pip", "install", "--no-compile", "-qr", HERE / "requirements.txt"], check=True
    )
    return programs


@pytest.fixture(scope="session")
def node_project(pytestconfig):
    assert shutil.which("npm"), "These checks need Node.js 20 or later."
    folder = pytestconfig.cache.mkdir("node-project")
    for name in ("package.json", "generated.ts", "mcp.mjs"):
        shutil.copy(HERE / name, folder)
    install = ["npm", "install", "--no-package-lock", "--ignore-scripts", "--no-audit", "--no-fund"]
    subprocess.run(install, cwd=folder, check=True)
    return folder
