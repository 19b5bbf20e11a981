"""Schemathesis, on a tenant that has one of everything, so that lists are full and ids lead somewhere."""

import json
import subprocess

from clients.contract.description import operations
from harness.service import CHECKOUT
from recalld_client import Recalld
from tests.service import eventually

OPENAPI = CHECKOUT / "clients" / "openapi.json"
CHECKS = (
    "not_a_server_error",
    "status_code_conformance",
    "content_type_conformance",
    "response_headers_conformance",
    "response_schema_conformance",
    "ignored_auth",
)


def furnish(memory):
    """Gives the parameters to send, by the start of a path."""
    memory.add_source("Refunds take 30 days.", external_id="kept.md")
    source = memory.add_source("Refunds take 14 days.", external_id="kept.md")["id"]
    for user in ("kept-1", "kept-2", "kept-3"):
        chat = memory.conversation(user_id=user, case_id="kept")
        chat.recall("Do you sell garden gnomes?")
        chat.new_exchange()
        chat.recall("How long do refunds take?")
        chat.record_pair("How long do refunds take?", "14 days.")
        chat.thumb(up=True)
    job = memory.start_job("scoring")["id"]
    eventually(lambda: memory.get_job(job)["status"] == "done")
    review = memory.open_review()["id"]
    return {
        "/v1/sources/": {"path.id": source},
        "/v1/cases/": {"path.id": next(memory.list_cases())["id"]},
        "/v1/recalls/": {"path.id": chat.recall_ids[0]},
        "/v1/feedback": {"body.recall_id": chat.recall_ids[0]},
        "/v1/keys/": {"path.id": memory.create_key("spare")["id"]},  # Never the key that is in use.
        "/v1/members/": {"path.id": memory.invite_member("spare", "auditor")["id"]},
        "/v1/jobs/": {"path.id": job},
        "/v1/runs/": {"path.id": next(memory.list_runs())["id"]},
        "/v1/erasures/": {"path.id": memory.erase(source_id=memory.add_source("Gone.")["id"])["id"]},
        "/v1/holds/": {"path.id": memory.place_hold(source_id=source)["id"]},
        # The worker would send to whatever address was made up, but it never looks up an example's host.
        "/v1/(feeds|webhooks)": {"body.url": "https://shop.example/recalld"},
        "/v1/reviews/": {
            "path.id": review,
            "path.item_id": next(memory.list_review_items(review))["id"],
            "body.source_id": source,
        },
    }


def configuration(parameters):
    return "".join(
        f'[[operations]]\ninclude-path-regex = "^{path}"\n[operations.parameters]\n'
        + "".join(f'"{name}" = "{value}"\n' for name, value in values.items())
        for path, values in parameters.items()
    )


def test_schemathesis_finds_no_500_and_no_answer_outside_the_description(python_tools, environment, tmp_path):
    url, key = environment["RECALLD_URL"], environment["RECALLD_API_KEY"]
    with Recalld(url, api_key=key) as memory:
        (tmp_path / "schemathesis.toml").write_text(configuration(furnish(memory)))
    command = [
        *(
            python_tools / "schemathesis",
            "run",
            OPENAPI,
            "--url",
            url,
            "--header",
            f"Authorization: Bearer {key}",
        ),
        *("--checks", ",".join(CHECKS), "--seed", "1", "--max-examples", "20", "--max-redirects", "0"),
        *("--suppress-health-check", "all", "--request-timeout", "120", "--no-shrink", "--no-color"),
    ]

    result = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)

    print(result.stdout, result.stderr)
    assert result.returncode == 0
    assert f"Tested: {len(list(operations(json.loads(OPENAPI.read_text()))))}\n" in result.stdout
