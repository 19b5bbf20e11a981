"""Short ways to script the model, and to see what came of its replies."""

from tests.fixtures import run_jobs


def fact(text, quote, **fields):
    return {"text": text, "quote": quote, **fields}


def assistant(text, **fields):
    return {"role": "assistant", "content": text, **fields}


def faithful(data):
    """Write one fact and one summary line for each of the user's turns, in its own words."""
    turns = [turn for turn in data["turns"] if turn["role"] == "user"]
    return {
        "facts": [fact(f"The user said: {turn['text']}", turn["text"]) for turn in turns],
        "summary": [{"text": f"They said: {turn['text']}", "turns": [turn["number"]]} for turn in turns],
    }


def distil(owner):
    """Run a `distil` job as far as it goes, and return it."""
    job = owner.ok("POST", "/v1/jobs", {"kind": "distil"})
    run_jobs(owner.tenant)
    return owner.read(f"/v1/jobs/{job['id']}")


def distilled(api, user_id="ana"):
    return {each["text"]: each for each in api.listed("/v1/profile", user_id=user_id) if each["provenance"]}


def summary(api, **whose):
    return [line["text"] for line in api.listed("/v1/summary", **whose)]
