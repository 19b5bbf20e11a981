"""Run other programs as a user would."""

import os
import subprocess
from pathlib import Path

HERE = Path(__file__).parent
NO_TRACING = {
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "LANGSMITH_TRACING": "false",
    "LANGCHAIN_TRACING_V2": "false",
}


def user_environment():
    # The tools are installed uncompiled, and would be slow to load if Python could not keep its bytecode.
    dropped = ("PYTHONPATH", "PYTHONDONTWRITEBYTECODE")
    return {name: value for name, value in os.environ.items() if name not in dropped} | NO_TRACING


def model_variables(model):
    """These send every SDK to the model on the loopback address."""
    urls = dict.fromkeys(("OPENAI_BASE_URL", "OPENAI_API_BASE", "ANTHROPIC_BASE_URL"), model.url)
    return urls | {"OPENAI_API_KEY": "none", "ANTHROPIC_API_KEY": "none"}


def run(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def compile_strictly(node_project, *arguments, cwd):
    tsc = node_project / "node_modules" / ".bin" / "tsc"
    run(tsc, "--strict", "--module", "nodenext", "--target", "es2022", *arguments, cwd=cwd)
