import io
import re
import zipfile
from datetime import timedelta

import httpx

from tests.console.members import secret_in, words
from tests.fixtures import APPLICATION


def as_typed(seat, **changes):
    """The policy form as the page has it, with some fields edited."""
    shown = dict(re.findall(r'name="shown_(\w+)"(?: value="(.*?)")?', seat.open("policy").text))
    return {**shown, **{f"shown_{name}": value for name, value in shown.items()}, **changes}


def agreement_in(response):
    return re.search(r'name="agreed" value="(\w+)"', response.text)[1]


def status_with(secret):
    with httpx.Client(transport=httpx.WSGITransport(APPLICATION), base_url="http://localhost") as client:
        return client.get("/v1/stats", headers={"Authorization": f"Bearer {secret}"}).status_code


def test_a_key_is_shown_once_and_works_until_it_is_revoked(boss):
    secret = secret_in(boss.do("create", boss.url("keys"), name="chat", role="app", audiences="staff, hr"))
    assert secret not in boss.open("keys").text
    assert status_with(secret) == 200
    key = boss.tenant.keys.get()
    assert key.audiences == ["hr", "staff"]
    boss.do("revoke", boss.url("keys"), key=key.id)
    assert status_with(secret) == 401


def test_a_double_click_makes_one_key(boss):
    for _ in range(2):
        boss.do("create", boss.url("keys"), name="chat", role="app", once="the same form")
    assert boss.tenant.keys.count() == 1


def test_a_refused_form_keeps_what_was_typed_and_says_why_beside_the_field(boss):
    response = boss.do("create", boss.url("keys"), name="my reader", role="reader", erasure="on")
    assert response.status_code == 400
    assert 'value="my reader"' in response.text
    assert 'id="id_role_error">The tenant scope and erasure are granted to app keys only' in response.text


def test_another_tenants_key_cannot_be_revoked(boss, outsider):
    assert boss.do("revoke", boss.url("keys"), key=outsider.key.id).status_code == 404
    assert outsider.read("/v1/stats")


def test_an_owner_changes_and_removes_others_but_not_themselves(boss, clerk):
    members = boss.url("members")
    boss.do("change_role", members, member=clerk.member.id, role="auditor")
    assert clerk.get(clerk.url("ledger")).status_code == 200
    boss.do("remove", members, member=clerk.member.id)
    assert clerk.get(clerk.url("cases")).status_code == 404
    assert "Ask another owner" in words(boss.do("remove", members, member=boss.member.id))


def test_saving_the_policy_leaves_alone_what_someone_else_changed_meanwhile(boss, owner):
    typed = as_typed(boss, top_k="8", threshold="0.4", ranking_steps_off="keywords")
    owner.ok("PATCH", "/v1/settings", {"recency_days": 30})
    boss.do(
        "save", boss.url("policy"), **typed, agreed=agreement_in(boss.do("save", boss.url("policy"), **typed))
    )
    saved = owner.read("/v1/settings")
    assert (saved["top_k"], saved["threshold"], saved["recency_days"]) == (8, 0.4, 30)
    assert saved["ranking_steps_off"] == ["keywords"]
    boss.do("save", boss.url("policy"), **as_typed(boss, threshold="", ranking_steps_off=""))
    saved = owner.read("/v1/settings")
    assert (saved["threshold"], saved["ranking_steps_off"]) == (None, [])


def test_agreeing_to_one_retention_does_not_save_another(boss, owner):
    url = boss.url("policy")
    agreed = agreement_in(boss.do("save", url, **as_typed(boss, receipt_retention_days="300")))
    asked_again = boss.do("save", url, **as_typed(boss, receipt_retention_days="3"), agreed=agreed)
    assert "older than 3 days" in words(asked_again)
    assert owner.read("/v1/settings")["receipt_retention_days"] is None


def test_a_change_that_archives_discloses_or_does_nothing_is_announced_and_a_harmless_one_is_saved(
    clock, boss, owner
):
    def save(**changes):
        return words(boss.do("save", boss.url("policy"), **as_typed(boss, **changes)))

    owner.add("Violins have four strings.")
    clock.shift(timedelta(days=2))
    owner.ok("PATCH", "/v1/settings", {"threshold": 0.4, "receipt_retention_days": 30})
    assert "1 more chunk will be archived" in save(expiry_days="1")
    assert "sent to the language model openai/gpt-4o-mini" in save(chat_model="openai/gpt-4o-mini")
    assert "The threshold of 0.4 overrides the floor" in save(floor="0.2")
    assert "The policy is saved" in save(expiry_days="100", receipt_retention_days="60", threshold="")


def test_expiry_is_switched_off_on_the_policy_screen(boss, owner):
    boss.do("save", boss.url("policy"), **as_typed(boss, expiry_enabled="off"))
    assert owner.read("/v1/settings")["expiry_enabled"] is False


def test_a_setting_out_of_range_saves_nothing(boss, owner):
    response = boss.do("save", boss.url("policy"), **as_typed(boss, top_k="8", floor="nan"))
    assert 'id="id_floor_error"' in response.text
    assert owner.read("/v1/settings")["top_k"] == 5


def test_an_unknown_embedder_is_refused_beside_its_field(boss):
    response = boss.do("move", boss.url("embedder"), embedder="nonsense")
    assert response.status_code == 400
    assert 'id="id_embedder_error"' in response.text


def test_scoring_is_queued_once_and_listed_among_the_jobs(boss):
    for _ in range(2):
        boss.do("score", boss.url("learning"), once="the same form")
    assert boss.read("jobs").count("Scoring queued") == 1


def test_an_export_downloads_as_a_zip(boss, owner):
    owner.add("Refunds take 14 days.")
    response = boss.do("download", boss.url("export"))
    names = zipfile.ZipFile(io.BytesIO(b"".join(response.streaming_content))).namelist()
    assert any(name.endswith(".parquet") for name in names)
    assert boss.do("download", boss.url("export"), user_id="nobody").status_code == 404
