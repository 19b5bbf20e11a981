from recall.indexing.reembed import start_reembedding
from tenants.roles import Actor
from tests.recall.embedders.catching_up import catch_up

CARD, KEY = "4111 1111 1111 1111", "AKIAIOSFODNN7EXAMPLE"


def test_a_hosted_embedder_is_never_sent_the_secrets_in_turns_or_queries(provider, tenant, owner):
    owner.say(f"My card is {CARD}, stored before the move.", user_id="ana")
    start_reembedding(actor=Actor.system(tenant), embedder="openai/text-embedding-3-small")
    catch_up(tenant)
    owner.say(f"My key is {KEY}, stored after the move.", user_id="ana")
    owner.recall(f"Was {CARD} charged twice?", user_id="ana")

    sent = str([request.body["input"] for request in provider.requests])
    assert all(words in sent for words in ("before the move", "after the move", "charged twice"))
    assert "4111 1111" not in sent
    assert KEY not in sent
