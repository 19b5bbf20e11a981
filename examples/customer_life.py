"""The whole life of one customer of a product, from sign-up to deletion, over HTTP alone.

    python examples/customer_life.py NAME SITEMAP_URL QUESTION

It reads RECALLD_URL, and RECALLD_SYSTEM_KEY from `recalld key create --system`. The sitemap is that of the
customer's help centre, and a visitor asks it the question.
"""

import os
import secrets
import sys
import time

from recalld_client import Recalld, RecalldError

ACCOUNT = "account-42"
ABOUT_THEMSELVES = "I am allergic to walnuts."


def main(name: str, sitemap: str, question: str) -> None:
    with Recalld(api_key=os.environ["RECALLD_SYSTEM_KEY"]) as system:
        tenant = system.create_tenant(name, storage_limit=1_000_000_000)
        print(f"Signed up {tenant['name']}.")
        try:
            # A real product stores both keys, since each is shown only once.
            with connect(tenant["api_key"]) as owner:
                read_help_centre(owner, sitemap)
                with connect(owner.create_key("support chat", erasure=True)["api_key"]) as app:
                    visitor = chat(app, question)
                    sign_in(app, visitor)
                    erase(app, visitor)
                print(f"The ledger verifies: {owner.verify_ledger()['ok']}.")
            usage = system.get_tenant_usage(tenant["id"])
            print(f"{name} has {usage['documents']} documents and {usage['users']} users.")
        finally:
            system.delete_tenant(tenant["id"])
            print(f"Deleted {name}.")


def connect(secret: str | None) -> Recalld:
    if secret is None:
        sys.exit("The answer that held a new key was lost. Run this again.")
    return Recalld(api_key=secret)


def read_help_centre(owner: Recalld, sitemap: str) -> None:
    """Add a feed, which keeps the collection current, and wait until its pages can be recalled."""
    feed = owner.create_feed(sitemap, collection="help")
    while feed["status"] == "fetching" or owner.get_stats()["pending"]:
        time.sleep(0.2)
        feed = owner.get_feed(feed["id"])
    if not feed["counts"]["stored"]:
        sys.exit(f"No page of the help centre could be read. {feed['error'] or ''}")
    print(f"Read {feed['counts']['stored']} pages of the help centre.")


def chat(app: Recalld, question: str) -> str:
    """Answer a visitor who has not signed in, and return the id that was made up for them."""
    visitor = f"visitor-{secrets.token_hex(16)}"
    found = app.recall(question, user_id=visitor, session_id="s1")
    # A real product gives found["context"] to its model here.
    best = found["results"][:1]
    reply = f"This page should help: {best[0]['origin']}" if best else "I will ask a colleague."
    app.add_turns(
        [
            {"role": "user", "content": f"{ABOUT_THEMSELVES} {question}"},
            {"role": "assistant", "content": reply, "recall_ids": [found["recall_id"]]},
        ],
        user_id=visitor,
        session_id="s1",
    )
    print(reply)
    return visitor


def sign_in(app: Recalld, visitor: str) -> None:
    moved = app.merge_users(visitor, ACCOUNT)["moved"]
    print(f"The visitor signed in, and {moved['turns']} turns moved to their account.")
    # The account's page gets this token, and never a key.
    with connect(app.create_user_token(ACCOUNT)["token"]) as browser:
        for fact in browser.list_facts(ACCOUNT):
            print(f"Their page shows: {fact['text']}")


def erase(app: Recalld, visitor: str) -> None:
    for who, user_id in (("visitor", visitor), ("account", ACCOUNT)):
        print(f"Erasing the {who} took {app.erase(user_id=user_id)['counts']['sources']} sources.")


if __name__ == "__main__":
    if len(sys.argv) != 4 or "RECALLD_SYSTEM_KEY" not in os.environ:
        sys.exit(__doc__)
    try:
        main(*sys.argv[1:])
    except RecalldError as error:
        sys.exit(str(error))
