import pytest

from tests.fixtures import Api, limited, problem, token_of

NUTS = "I am allergic to walnuts."
SHOP = "https://shop.example"


def test_a_token_reads_corrects_and_forgets_its_users_memory(owner, app):
    reply = {"role": "assistant", "content": "Noted: no walnuts."}
    said, _ = app.say(NUTS, reply, user_id="ann", session_id="s")
    [typo] = app.say("Where is my parsel?", user_id="ann")
    ann = token_of(app, "ann")

    [fact] = ann.listed("/v1/profile", user_id="ann")
    ann.ok("PATCH", f"/v1/profile/{fact['id']}", {"text": "I am allergic to almonds."})
    assert [each["text"] for each in app.listed("/v1/profile", user_id="ann")] == [
        "I am allergic to almonds."
    ]
    ann.ok("PATCH", f"/v1/sources/{typo['id']}", {"text": "Where is my parcel?"})
    ann.ok("POST", "/v1/forget", {"user_id": "ann", "source_id": said["id"]})

    assert app.everything(user_id="ann") == {"Where is my parcel?"}
    assert [each["text"] for each in ann.listed("/v1/sources")] == ["Where is my parcel?"]
    assert app.listed("/v1/profile", user_id="ann") == []
    [issued] = owner.listed("/v1/ledger", action="token.issued")
    assert owner.listed("/v1/forgettings")[0]["actor"] == f"token:{issued['details']['token']}"
    assert owner.ok("POST", "/v1/ledger/verify", {})["ok"]


def test_a_token_reaches_nothing_else(owner):
    answer = {
        "role": "assistant",
        "content": "Soon.",
        "reasoning": "private",
        "metadata": {"cost": "private"},
    }
    _, reply, prompt = owner.say(
        "When?", answer, {"role": "system", "content": "A private prompt."}, user_id="ann", case_id="c1"
    )
    misfiled = owner.add("A private letter, misfiled.", user_id="ann")
    owner.ok("DELETE", f"/v1/sources/{misfiled['id']}")
    hidden = [
        prompt,
        misfiled,
        owner.add("A private policy."),
        owner.add("A private note.", user_id="ann", audience="staff"),
        owner.add("A private file of the case.", case_id="c1"),
        *owner.say("My private question.", user_id="bo", case_id="c1"),
        owner.ok("POST", "/v1/profile", {"user_id": "bo", "text": "A private fact."}),
        owner.ok("POST", "/v1/profile", {"user_id": "ann", "text": "A private remark.", "audience": "staff"}),
    ]
    ann = token_of(owner, "ann")

    for query in ({}, {"case_id": "c1"}, {"user_id": "ann"}):
        listed = ann.listed("/v1/sources", **query)
        assert [each["text"] for each in listed] == ["When?", "Soon."]
        assert "private" not in str([listed, ann.read(f"/v1/sources/{reply['id']}")])
    assert ann.listed("/v1/profile", user_id="ann") == ann.listed("/v1/sources", q="private") == []
    assert "private" not in str(
        ann.ok("POST", "/v1/forget", {"user_id": "ann", "about": "private", "dry_run": True})
    )
    for each in hidden:
        for path in (f"/v1/sources/{each['id']}", f"/v1/profile/{each['id']}"):
            for method, body in (("GET", None), ("PATCH", {"text": "Mine."}), ("DELETE", None)):
                problem(ann.request(method, path, json=body), 404)
    problem(ann.get("/v1/sources?user_id=bo"), 403)
    problem(ann.get("/v1/profile?user_id=bo"), 403)
    problem(ann.post("/v1/forget", json={"user_id": "bo", "about": "question"}), 403)
    problem(ann.patch(f"/v1/sources/{reply['id']}", json={"text": "We owe you a refund."}), 403)
    problem(ann.patch(f"/v1/sources/{listed[0]['id']}", json={"user_id": "bo"}), 403)
    problem(ann.post("/mcp", json={}), 403)


def test_a_token_ends_with_its_time_or_its_key_and_cannot_be_altered(owner, app, clock):
    brief, lasting, bo = token_of(app, "ann", expires_in=60), token_of(app, "ann"), token_of(app, "bo")
    key, _, signature = lasting.headers["Authorization"].removeprefix("Bearer ").split(".")
    for altered in (f"{key}.{bo.headers['Authorization'].split('.')[1]}.{signature}", key, "rcu_"):
        problem(Api(None, secret=altered).get("/v1/sources"), 401)
    problem(app.post("/v1/user-tokens", json={"user_id": "ann", "expires_in": 3601}), 400)

    clock.shift(60)
    assert problem(brief.get("/v1/sources"), 401)["code"] == "token_expired"
    lasting.read("/v1/sources")
    owner.ok("DELETE", f"/v1/keys/{app.key.id}")
    problem(lasting.get("/v1/sources"), 401)


def test_a_token_has_a_rate_limit_of_its_own(app):
    ann, bo = token_of(app, "ann"), token_of(app, "bo")
    with limited(token_requests_per_minute=1):
        assert [api.get("/v1/sources").status_code for api in (ann, ann, bo, app)] == [200, 429, 200, 200]


def test_only_a_listed_origin_may_use_a_token(owner, outsider, clock):
    def allowed(response):
        return response.status_code, response.headers.get("Access-Control-Allow-Origin")

    def preflight(path, origin):
        headers = {"Authorization": "", "Origin": origin, "Access-Control-Request-Method": "POST"}
        return owner.options(path, headers=headers)

    listed = owner.ok("PATCH", "/v1/settings", {"allowed_origins": ["HTTPS://Shop.example:443/"]})
    assert listed["allowed_origins"] == [SHOP]
    ann, from_shop = token_of(owner, "ann"), {"Origin": SHOP}

    assert allowed(preflight("/v1/forget", SHOP)) == (204, SHOP)
    assert "Authorization" in preflight("/v1/forget", SHOP).headers["Access-Control-Allow-Headers"]
    assert allowed(preflight("/v1/forget", "https://unlisted.example")) == (403, None)
    assert allowed(preflight("/v1/recall", SHOP)) == (401, None)
    assert allowed(ann.get("/v1/sources", headers=from_shop)) == (200, SHOP)
    assert allowed(ann.get("/v1/sources", headers={"Origin": "null"})) == (403, None)
    assert allowed(token_of(outsider, "ann").get("/v1/sources", headers=from_shop)) == (403, None)
    assert allowed(owner.get("/v1/sources", headers=from_shop)) == (200, None)
    clock.shift(900)
    assert allowed(ann.get("/v1/sources", headers=from_shop)) == (401, SHOP)


@pytest.mark.parametrize("origin", ["*", "null", "shop.example", "https://*.example", f"{SHOP}/account"])
def test_what_is_not_an_origin_is_refused(owner, origin):
    refused = problem(owner.patch("/v1/settings", json={"allowed_origins": [origin]}), 400)

    assert list(refused["errors"]) == ["allowed_origins[0]"]
