"""A support chat in the terminal that remembers each customer, and learns from their thumbs.

    python examples/support_chat.py CUSTOMER_ID MODEL

It reads RECALLD_URL and RECALLD_API_KEY, and OPENAI_API_KEY and OPENAI_BASE_URL.
"""

import sys

from openai import OpenAI
from openai.types.chat import ChatCompletionMessageParam

from recalld_client import Recalld, RecalldError
from recalld_client.openai import with_memory

INSTRUCTIONS = "You answer a shop's customers. Use the recalled memory where it helps, and invent nothing."


def main(customer: str, model: str) -> None:
    with Recalld() as memory:
        chat = memory.conversation(user_id=customer)
        llm = with_memory(OpenAI(), chat)
        messages: list[ChatCompletionMessageParam] = [{"role": "system", "content": INSTRUCTIONS}]
        print("Ask something. Rate an answer with + or -. End with Ctrl-D.")
        for line in filter(None, map(str.strip, sys.stdin)):
            if line in ("+", "-"):
                try:
                    print("Thank you." if chat.thumb(up=line == "+") else "There is nothing to rate.")
                except RecalldError as error:
                    print(error, file=sys.stderr)
                continue
            messages.append({"role": "user", "content": line})
            answer = ""
            for chunk in llm.chat.completions.create(model=model, messages=messages, stream=True):
                piece = "".join(choice.delta.content or "" for choice in chunk.choices)
                print(piece, end="", flush=True)
                answer += piece
            print()
            messages.append({"role": "assistant", "content": answer})


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    try:
        main(*sys.argv[1:])
    except RecalldError as error:
        sys.exit(str(error))
