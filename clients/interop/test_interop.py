import re
import sys

import pytest

from clients.interop.programs import HERE, compile_strictly, run
from harness.service import CHECKOUT
from tests.clients.loopback import Model, serving
from tests.clients.snippets import snippets

OPENAPI = CHECKOUT / "clients" / "openapi.json"


def test_the_quick_start_runs_as_written_in_an_environment_without_django(environment, tmp_path):
    page = CHECKOUT / "docs" / "quickstart.md"
    [install] = [snippet for snippet in snippets(page, "sh") if "pip install" in snippet]
    install = install.replace("~/", f"{tmp_path}/").replace("python3", sys.executable)
    python = tmp_path / "chat-env" / "bin" / "python"

    run("sh", "-ec", install, cwd=CHECKOUT, env=environment)

    installed = run(python, "-m", "pip", "freeze", env=environment, cwd=tmp_path).lower()
    assert "recalld-client" in installed.replace("_", "-")
    assert "django" not in installed
    with serving(Model()) as model:
        environment |= {"OPENAI_BASE_URL": model.url, "OPENAI_API_KEY": "none"}
        first, second = (
            run(python, "-c", code, env=environment, cwd=tmp_path) for code in snippets(page, "python")
        )
    assert "Refunds are paid within 14 days" in first
    assert "I sent the blue kettle back" in first
    assert second == "I see.\n"
    assert "I sent the blue kettle back" in model.prompts[0][0]["content"]


def test_a_generated_typescript_client_compiles_writes_and_recalls(node_project, environment):
    tools = node_project / "node_modules" / ".bin"
    generate = [OPENAPI, "--default-non-nullable=false", "--output", "recalld.d.ts"]

    run(tools / "openapi-typescript", *generate, cwd=node_project)
    compile_strictly(node_project, "generated.ts", cwd=node_project)
    run("node", "generated.js", cwd=node_project, env=environment)


@pytest.mark.parametrize("version", ["1", "2"])
def test_the_typescript_mcp_sdk_uses_every_tool(version, node_project, environment):
    run("node", "mcp.mjs", version, cwd=node_project, env=environment)


def test_the_retriever_passes_langchains_standard_tests(python_tools, environment, tmp_path):
    (tmp_path / "pytest.ini").write_text("[pytest]\nasyncio_mode = auto\n")
    (tmp_path / "test_standard.py").write_text((HERE / "langchain_standard.py").read_text())
    environment["PYTHONPATH"] = str(CHECKOUT / "clients" / "python")

    report = run(python_tools / "pytest", "-q", cwd=tmp_path, env=environment)

    assert re.search(r"\b5 passed", report), report
