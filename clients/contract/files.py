"""Locate the generated files, and work out from the code what they should contain."""

import json
import subprocess
import sys
from pathlib import Path

from drf_spectacular.generators import SchemaGenerator

from clients.contract import shapes
from clients.contract.description import Schema

CLIENTS = Path(__file__).resolve().parent.parent
OPENAPI = CLIENTS / "openapi.json"
SHAPES = CLIENTS / "python" / "recalld_client" / "shapes.py"
RELEASED = CLIENTS / "released.txt"


def described() -> Schema:
    """Return the OpenAPI description of the code as it is now."""
    generator = SchemaGenerator()  # type: ignore[no-untyped-call]
    description: Schema = json.loads(json.dumps(generator.get_schema(public=True)))  # type: ignore[no-untyped-call]
    return description


def derived(description: Schema) -> dict[Path, str]:
    formatted = subprocess.run(
        [sys.executable, "-m", "ruff", "format", "--stdin-filename", str(SHAPES)],
        input=shapes.source_of(description),
        capture_output=True,
        text=True,
        check=True,
    )
    return {OPENAPI: json.dumps(description, indent=1) + "\n", SHAPES: formatted.stdout}
