"""Small inputs of the kinds that `benchmarks.limits` sends at full size."""

import socket

import pytest

from tests.fixtures import limited, problem


def test_a_refusal_names_ten_faults_of_a_kind_and_every_item_of_a_batch(app):
    def named(path, **body):
        return problem(app.post(path, json=body), 400)["errors"]

    many = {f"name{number}": 0 for number in range(50)}

    assert len(named("/v1/sources", text="A note.", **many)) == 10
    assert len(named("/v1/sources/sync", collection="files", manifest=many)) == 10
    assert len(named("/v1/recall", query="Why?", collections=[" "] * 50)) == 10
    assert len(named("/v1/sources/batch", sources=[{}] * 50)) == 50


@pytest.mark.parametrize(("extra", "status"), [([0] * 98, 201), ([0] * 99, 413), ([1e300], 413)])
def test_a_turn_is_held_to_a_number_of_values_and_a_long_number_counts_for_many(app, extra, status):
    with limited(turn_values=100):
        response = app.post("/v1/turns", json={"user_id": "ana", "turns": [{"role": "tool", "extra": extra}]})

    assert response.status_code == status


def test_metadata_of_the_smallest_values_can_fill_its_limit(app):
    app.add("A note.", metadata={"ab": [0] * 8188}, wait=False)

    problem(app.post("/v1/sources", json={"text": "A note.", "metadata": {"abc": [0] * 8188}}), 413)


def test_a_filter_is_held_to_a_size(app):
    def recall(text):
        return app.post("/v1/recall", json={"query": "Why?", "filters": {"a": text}})

    assert recall("a" * (64 * 1024 - 8)).status_code == 200
    assert "65,536" in problem(recall("a" * 64 * 1024), 413)["errors"]["filters"][0]


def test_a_header_that_never_ends_is_cut_off(served):
    with socket.create_connection((served.base_url.host, served.base_url.port), timeout=30) as caller:
        caller.sendall(b"GET /healthz HTTP/1.1\r\nX-Padding: ".ljust(64 * 1024 + 1, b"a"))

        assert caller.recv(12) == b"HTTP/1.1 400"
