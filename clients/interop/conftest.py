"""A real `recalld serve`, and other people's tools at pinned versions, which are kept in pytest's cache."""

import shutil
import subprocess
import sys

import pytest

from clients.interop.programs import HERE, compile_strictly, run, user_environment
from harness.service import CHECKOUT, start_service
from recall.embedders import DEFAULT_EMBEDDER, get_embedder
from tests.clients.loopback import Model, serving
from tests.clients.snippets import snippets

INSTALL = ["npm", "install", "--no-package-lock", "--ignore-scripts", "--no-audit", "--no-fund"]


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
    return {**user_environment(), "RECALLD_URL": service.url, "RECALLD_API_KEY": service.new_tenant().api_key}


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
    run(*INSTALL, cwd=folder)
    return folder


@pytest.fixture(scope="session")
def packed_client(node_project, tmp_path_factory):
    """The TypeScript client's package, built from a clean copy of its sources."""
    folder = tmp_path_factory.mktemp("clients") / "typescript"
    built = shutil.ignore_patterns("node_modules", "dist", "generated", "*.tgz")
    shutil.copytree(CHECKOUT / "clients" / "typescript", folder, ignore=built)
    shutil.copy(CHECKOUT / "clients" / "openapi.json", folder.parent)
    run(*INSTALL, "--prefer-offline", cwd=folder)
    run("npm", "pack", cwd=folder)
    [package] = folder.glob("*.tgz")
    return package


@pytest.fixture(scope="session")
def empty_project(packed_client, tmp_path_factory):
    """A new project in which only the packed client is installed."""
    folder = tmp_path_factory.mktemp("empty-project")
    (folder / "package.json").write_text('{"type": "module"}')
    run(*INSTALL, "--offline", packed_client, cwd=folder)
    return folder


@pytest.fixture(scope="session")
def typescript_programs(node_project, empty_project):
    """A folder with the packed client, the SDKs, and our checks and the manual's snippets compiled."""
    folder = node_project / "programs"
    shutil.rmtree(folder, ignore_errors=True)
    shutil.copytree(empty_project, folder)
    for name in ("stacks.ts", "client.test.ts"):
        shutil.copy(HERE / name, folder)
    for number, code in enumerate(snippets(CHECKOUT / "docs" / "stacks.md", "ts")):
        (folder / f"snippet{number}.ts").write_text(code)
    compile_strictly(node_project, "--skipLibCheck", *folder.glob("*.ts"), cwd=folder)
    return folder


@pytest.fixture(scope="session")
def model():
    with serving(Model()) as model:
        yield model
