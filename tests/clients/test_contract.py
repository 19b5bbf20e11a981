"""The OpenAPI file, the Python client and the released record, held to the code."""

import inspect
import json
import keyword
import re
from copy import deepcopy
from uuid import uuid4

import httpx
import pytest
from click.testing import CliRunner
from drf_spectacular.drainage import GENERATOR_STATS
from jsonschema import Draft202012Validator

from clients.contract import __main__ as make_openapi
from clients.contract import files
from clients.contract.compatibility import as_text, breaks, from_text, promises_of
from clients.contract.description import body_of, operations, resolved
from memory_project import openapi
from recalld_client import AsyncRecalld, Recalld


@pytest.fixture(scope="module")
def description():
    GENERATOR_STATS.reset()
    described = files.described()
    assert not GENERATOR_STATS, "drf-spectacular had to guess: see its warnings"
    return described


def test_the_committed_files_are_not_stale(description):
    stale = [path.name for path, text in files.derived(description).items() if path.read_text() != text]

    assert stale == [], "Run `make openapi`."


def test_nothing_that_was_released_is_broken(description):
    released = from_text(files.RELEASED.read_text())

    assert released["POST /v1/recall body.query"].presence == "required"
    assert breaks(released, promises_of(description)) == []


def recall_body(description):
    return body_of(description["paths"]["/v1/recall"]["post"], description)


def written(description):
    return description["components"]["schemas"]["Written"]


def require_a_new_field(description):
    recall_body(description)["properties"]["mood"] = {"type": "string"}
    recall_body(description)["required"].append("mood")


@pytest.mark.parametrize(
    ("change", "fault"),
    [
        (lambda d: d["paths"].pop("/v1/stats"), "GET /v1/stats route was removed."),
        (lambda d: recall_body(d)["properties"].pop("top_k"), "POST /v1/recall body.top_k was removed."),
        (
            lambda d: recall_body(d)["required"].append("top_k"),
            "POST /v1/recall body.top_k is newly required.",
        ),
        (require_a_new_field, "POST /v1/recall body.mood is newly required."),
        (
            lambda d: recall_body(d)["properties"]["scope"]["enum"].remove("own"),
            "body.scope=own was removed.",
        ),
        (lambda d: recall_body(d)["properties"]["top_k"].update(type="integer"), "no longer takes null."),
        (
            lambda d: written(d)["properties"].pop("sha256"),
            "POST /v1/turns 201.results[].sha256 was removed.",
        ),
        (lambda d: written(d)["required"].remove("chunks"), "201.chunks is no longer always given."),
        (lambda d: written(d)["properties"]["version"].update(type="string"), "version can now be string."),
        (
            lambda d: d["components"]["schemas"]["TurnRequest"].update(required=["speaker"]),
            "body.turns[].speaker is newly required.",
        ),
        (
            lambda d: d["paths"]["/v1/stats"]["get"]["parameters"][0].update(required=True),
            "GET /v1/stats query.case_id is newly required.",
        ),
    ],
)
def test_a_breaking_change_is_named(change, fault, description):
    changed = deepcopy(description)
    change(changed)

    faults = breaks(from_text(as_text(promises_of(description))), promises_of(changed))

    assert any(each.endswith(fault) for each in faults), faults


def test_adding_is_not_breaking(description):
    changed = deepcopy(description)
    changed["paths"]["/v1/ask"] = deepcopy(changed["paths"]["/v1/recall"])
    recall_body(changed)["properties"]["mood"] = {
        "type": "object",
        "properties": {"a": {}},
        "required": ["a"],
    }
    written(changed)["properties"]["words"] = {"type": "integer"}
    written(changed)["required"].append("words")

    assert breaks(promises_of(description), promises_of(changed)) == []


def test_rewriting_the_files_never_loosens_the_record(description, tmp_path, monkeypatch):
    record = "GET /v1/gone route: get_gone, always\n"
    for name in ("OPENAPI", "SHAPES", "RELEASED"):
        monkeypatch.setattr(files, name, tmp_path / name)
    monkeypatch.setattr(files, "described", lambda: description)
    files.RELEASED.write_text(record)

    result = CliRunner().invoke(make_openapi.main, ["--release"])

    assert (result.exit_code, "GET /v1/gone route was removed." in result.output) == (1, True)
    assert [path.read_text() for path in tmp_path.iterdir()] == [record]


def test_every_operation_has_a_method_that_sends_its_route_and_required_fields(description, tmp_path):
    sent = []

    def answer(request):
        sent.append(request)
        return httpx.Response(
            200, json={"next": None, "results": []}, headers={"Content-Type": "application/zip"}
        )

    memory = Recalld(
        "http://127.0.0.1", api_key="key", http_options={"transport": httpx.MockTransport(answer)}
    )
    for verb, path, operation in operations(description):
        name = operation["operationId"]
        assert hasattr(AsyncRecalld, name), f"The Python client has no method {name}."
        method = getattr(memory, name)
        needed = [
            p.name for p in inspect.signature(method).parameters.values() if p.kind is p.POSITIONAL_OR_KEYWORD
        ]
        given = {parameter: tmp_path / "file" if parameter == "to" else str(uuid4()) for parameter in needed}

        result = method(**given)

        assert inspect.isgenerator(result) == ("Paginated" in json.dumps(operation)), name
        list(result if inspect.isgenerator(result) else ())
        request = sent.pop()
        assert (request.method, request.url.path) == (verb, path.format(**given))
        assert json.loads(request.content or "{}") == {
            field: given[f"{field}_" if keyword.iskeyword(field) else field]
            for field in body_of(operation, description).get("required", ())
        }
        assert ("Idempotency-Key" in request.headers) == (verb != "GET")


def test_the_manual_names_every_method(description):
    page = (files.CLIENTS.parent / "docs" / "client.md").read_text()

    assert {each["operationId"] for _, _, each in operations(description)} <= set(
        re.findall(r"`(\w+)`", page)
    )


def test_every_json_body_and_error_has_an_example_that_fits_its_schema(description):
    for _, _, operation in operations(description):
        parts = [operation.get("requestBody", {}), *operation["responses"].values()]
        for number, part in enumerate(parts):
            for media, content in resolved(part, description).get("content", {}).items():
                if "example" in content:
                    Draft202012Validator({**description, **content["schema"]}).validate(content["example"])
                else:
                    is_a_json_body = number == 0 and media == "application/json"
                    assert not is_a_json_body, operation["operationId"]
                    assert media != "application/problem+json"


def test_the_service_accepts_each_example_request(description, owner, system):
    ids = {openapi.RECALL_ID: owner.recall("anything")["recall_id"]}
    things = {
        "sources": owner.add("A note.")["id"],
        "cases": owner.ok("POST", "/v1/cases", {"case_id": "c"})["id"],
    }
    for verb, path, operation in operations(description):
        if (example := openapi.REQUESTS.get(operation["operationId"])) is None:
            continue
        body = re.sub(openapi.RECALL_ID, lambda found: ids[found[0]], json.dumps(example))
        thing = things.get(path.split("/")[2])
        caller = system if path.startswith("/v1/tenants") else owner

        response = caller.request(verb, re.sub("{.*?}", thing or str(uuid4()), path), json=json.loads(body))

        # With no such thing to name, a 404 shows that the body was found in order.
        assert response.is_success or (response.status_code == 404 and "{" in path and not thing), (
            response.text
        )
