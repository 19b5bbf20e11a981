import html
import json
import re
import shlex
from datetime import timedelta

import pytest
import time_machine
from django.utils import timezone

from tests.console.members import Seat
from tests.fixtures import Api, new_tenant, run_jobs

QUERY = "When is a refund paid?"


@pytest.fixture(scope="module")
def inspector(database):
    with time_machine.travel(timezone.now() - timedelta(days=400)):
        api = Api(new_tenant())
        api.add("Refunds were once paid by cheque.", title="Old")
    api.ok("POST", "/v1/jobs", {"kind": "expiry"})
    run_jobs(api.tenant)
    api.add("A refund is paid within 14 days.", title="Best", metadata={"lang": "en"})
    api.add("Invoices are paid monthly.", title="Second")
    api.add("Her refund was paid in cash.", title="Private", user_id="ana")
    api.ok("DELETE", f"/v1/sources/{api.add('Refunds are never paid.', title='Gone')['id']}")
    return Seat(api.tenant, "operator"), api


@pytest.mark.parametrize(
    ("source", "asked", "verdict"),
    [
        ("Best", {}, "Best was returned"),
        ("Second", {"top_k": 1}, "dropped at: ranking"),
        ("Second", {"threshold": 0.7}, "dropped at: threshold"),
        ("Second", {"query": "zebra migration"}, "dropped at: floor"),
        ("Second", {"filters": '{"lang": "en"}'}, "dropped at: filters"),
        ("Private", {}, "dropped at: scope. It is for user ana"),
        ("Gone", {}, "dropped at: validity. It is withdrawn"),
        ("Best", {"as_of": "2020-01-01T00:00"}, "No version of it was in use then"),
        ("Old", {}, "dropped at: archive"),
        ("Nobody", {}, "No source has that in its title"),
        ("eco", {"max_tokens": 1}, "Second was dropped at: token limit"),
        ("Best", {"until": "2020-01-01T00:00"}, "dropped at: dates"),
    ],
)
def test_naming_a_source_tells_which_stage_dropped_it(inspector, source, asked, verdict):
    seat, _ = inspector
    assert verdict in seat.read("inspector", **{"query": QUERY, "source": source, **asked})


def test_its_recalls_never_feed_learning(inspector):
    seat, api = inspector
    seat.open("inspector", query=QUERY)
    receipt = api.read("/v1/recalls")["results"][0]
    assert (receipt["purpose"], receipt["learn"]) == ("staff", False)


def test_the_curl_command_holds_the_query_as_one_word_and_gives_the_same_answer(inspector):
    seat, api = inspector
    query = 'refund \'; echo $(id) "paid"'
    page = seat.open("inspector", query=query, top_k=1, tab="curl").text
    body = json.loads(shlex.split(html.unescape(re.search(r'id="shown">(.*?)</pre>', page, re.S)[1]))[-1])
    assert body["query"] == query
    assert [result["title"] for result in api.ok("POST", "/v1/recall", body)["results"]] == ["Best"]


@pytest.mark.parametrize("filters", ["{lang: en}", '{"year": {"near": 3}}', "[" * 5000])
def test_a_faulty_filter_is_explained_beside_its_field(inspector, filters):
    seat, _ = inspector
    assert 'id="ask_filters_error"' in seat.open("inspector", query=QUERY, filters=filters).text


def test_a_duplicate_and_the_reserved_place_are_named_as_such(owner, clerk):
    for days in (7, 14, 21):
        owner.add(f"A refund is paid within {days} days.", title="Rule")
    owner.say("My sister said that her refund was paid late, after the winter holidays.", user_id="ana")
    asked = {"query": QUERY, "user_id": "ana", "top_k": 3}
    assert clerk.read("inspector", source="Rule", **asked).count("dropped at: reserved place") == 1
    assert owner.recall(explain=True, **asked)["near_misses"][0]["reason"] == "displaced"
    owner.add("A refund is paid within 7 days.", title="Rule")
    assert clerk.read("inspector", source="Rule", **asked).count("dropped at: duplicate") == 1
