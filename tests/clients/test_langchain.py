import asyncio

import pydantic
import pytest

from recalld_client.langchain import RecalldRetriever


def test_the_retriever_gives_its_users_documents_with_the_recall_to_rate(memory, app):
    mine = app.add("I am allergic to peanuts.", user_id="u1", metadata={"from": "form"})
    app.add("I am allergic to cats.", user_id="u1")
    app.add("I am allergic to peanuts too.", user_id="u2")
    retriever = RecalldRetriever(client=memory, user_id="u1")

    [document] = asyncio.run(retriever.ainvoke("Am I allergic to peanuts?", k=1))

    assert document.page_content == "I am allergic to peanuts."
    assert (document.metadata["source_id"], document.metadata["metadata"]) == (mine["id"], {"from": "form"})
    assert memory.give_feedback(document.metadata["recall_id"], "helpful")["chunk_ids"] == [document.id]
    assert len(retriever.invoke("Am I allergic to peanuts?")) == 2
    with pytest.raises(pydantic.ValidationError, match="userid"):
        RecalldRetriever(client=memory, userid="u1")


def test_the_retriever_also_gives_the_profile_and_the_further_quotes(memory, app):
    memory.add_fact("Always answer in Portuguese.", "u1", category="instruction")
    for part in ("lid", "spout", "handle", "cable", "switch", "base", "filter"):
        app.say(f"The kettle arrived with a broken {part}.", user_id="u1")
    answer = memory.recall("What was broken on the kettle?", user_id="u1", top_k=2)

    documents = RecalldRetriever(client=memory, user_id="u1", k=2).invoke("What was broken on the kettle?")

    for part in ("results", "profile", "quotes"):
        found = [each.page_content for each in documents if each.metadata["part"] == part]
        assert found == [entry["text"] for entry in answer[part]] != []
