from tenants.tenants import limit_storage
from tests.fixtures import at_once, limited, problem
from tests.memory_project.cli.running import recalld, recalld_json

ROOM_FOR_THREE = 35_000


def write(api, letter="a", **fields):
    return api.post("/v1/sources", json={"text": letter * 10_000, "wait": False, **fields})


def test_a_full_tenant_refuses_new_text_and_serves_the_old_until_an_erasure_makes_room(owner, outsider):
    owner.add("The lift is out of order.", external_id="lift")
    with limited(tenant_bytes=ROOM_FOR_THREE):
        assert [write(owner, user_id="ana").status_code for _ in range(3)] == [202] * 3

        refusal = problem(write(owner), 413)

        assert refusal["code"] == "storage_limit"
        assert "35,000" in refusal["detail"]
        assert owner.read("/v1/stats")["sources"] == 4
        assert owner.texts("broken elevator") == ["The lift is out of order."]
        assert not owner.add("The lift is out of order.", external_id="lift")["changed"]
        assert write(outsider).status_code == 202
        owner.ok("POST", "/v1/erasures", {"user_id": "ana"})
        assert write(owner).status_code == 202
    assert owner.ok("POST", "/v1/ledger/verify", {})["ok"]


def test_writers_who_race_do_not_pass_the_limit_together(owner):
    limit_storage(owner.tenant, to=ROOM_FOR_THREE)

    statuses = at_once(6, lambda number: write(owner).status_code)

    assert sorted(statuses) == [202] * 3 + [413] * 3


def test_bytes_are_counted_rather_than_characters_and_so_is_a_waiting_file(owner):
    with limited(tenant_bytes=25_000, inline_file_bytes=10):
        problem(write(owner, "語"), 413)
        problem(owner.post("/v1/sources", files={"file": ("notes.txt", b"a" * 30_000)}), 413)


def test_a_tenants_own_limit_replaces_the_installations(owner):
    name = owner.tenant.name
    with limited(tenant_bytes=1):
        recalld("tenant", "storage", name, "--limit-mb", 1)
        assert write(owner).status_code == 202
        shown = recalld_json("tenant", "storage", name)
        assert shown["limit_bytes"] == 2**20
        assert 11_024 <= shown["stored_bytes"] < 11_100

        recalld("tenant", "storage", name, "--default")
        problem(write(owner), 413)
