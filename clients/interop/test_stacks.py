"""One table of scenarios drives every stack, with its real SDK and a model on the loopback address."""

import json
import re
import socket
import subprocess
from contextlib import contextmanager
from uuid import uuid4

import pytest

from clients.interop.programs import HERE, compile_strictly, model_variables, run, user_environment
from harness.service import CHECKOUT
from recalld_client import Recalld
from tests.clients.snippets import snippets

FACT, NOTED = "I am allergic to peanuts.", "Noted, José."
QUESTION, ANSWER = "Can I eat satay, with my allergy?", "No: it has peanuts."
LOOK_UP = {"name": "look_up", "arguments": '{"dish": "satay"}'}

PYTHON = ["chat completions", "responses", "anthropic", "anthropic beta"]
PYTHON += ["langgraph node", "langgraph agent", "openai agents"]
TYPESCRIPT = ["chat completions", "responses", "AI SDK"]
STACKS = [*PYTHON, *(f"{it}, async" for it in PYTHON), *(f"{it}, TypeScript" for it in TYPESCRIPT)]
SCENARIOS = {
    "plain": (False, [ANSWER]),
    "streamed": (True, [ANSWER]),
    "tool call": (False, [LOOK_UP, ANSWER]),
    "streamed tool call": (True, [LOOK_UP, ANSWER]),
}
PAGE = CHECKOUT / "docs" / "stacks.md"


@pytest.fixture(scope="module")
def variables(service, model):
    ours = {"RECALLD_URL": service.url, "RECALLD_API_KEY": service.new_tenant().api_key}
    return user_environment() | model_variables(model) | ours


@pytest.fixture(scope="module")
def memory(variables):
    with Recalld(variables["RECALLD_URL"], api_key=variables["RECALLD_API_KEY"]) as memory:
        yield memory


@contextmanager
def taking_jobs(*command, **options):
    """One process takes all of a language's jobs, because the SDKs are slow to load."""
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, **options
    ) as process:

        def do(**job):
            print(json.dumps(job), file=process.stdin, flush=True)
            outcome = json.loads(process.stdout.readline())
            assert "raised" not in outcome, outcome["raised"]
            return outcome["gave"]

        yield do


@pytest.fixture(scope="module")
def python(python_tools, variables):
    environment = variables | {"PYTHONPATH": str(CHECKOUT / "clients" / "python")}
    with taking_jobs(python_tools / "python", HERE / "stacks.py", env=environment) as do:
        yield do


@pytest.fixture(scope="module")
def node(typescript_programs, variables):
    with taking_jobs("node", "stacks.js", cwd=typescript_programs, env=variables) as do:
        yield do


@pytest.fixture(params=STACKS)
def stack(request):
    return request.param


@pytest.fixture(params=SCENARIOS)
def scenario(request):
    return SCENARIOS[request.param]


@pytest.fixture
def say(stack, scenario, model, request):
    """This holds a new conversation, and returns the prompts that the model got."""
    do = request.getfixturevalue("node" if stack.endswith("TypeScript") else "python")

    def say(text, replies, *, user, url):
        model.prompts.clear()
        model.replies.clear()
        model.replies += replies
        assert do(stack=stack, url=url, user=user, text=text, stream=scenario[0]) == replies[-1]
        return [json.dumps(prompt) for prompt in model.prompts]

    return say


def test_a_second_conversation_knows_the_first_and_each_turn_is_stored_once(say, scenario, memory, service):
    user, replies = str(uuid4()), scenario[1]

    [first] = say(FACT, [NOTED], user=user, url=service.url)
    prompts = say(QUESTION, replies, user=user, url=service.url)

    assert "<recalled" not in first
    assert [(FACT in prompt, prompt.count("<recalled")) for prompt in prompts] == [(True, 1)] * len(replies)
    sources = list(memory.list_sources(user_id=user))
    turns = [json.dumps(source["turn"]) for source in sources]
    assert [source["text"] for source in sources if source["chunks"]] == [FACT, NOTED, QUESTION, ANSWER]
    steps = [("look_up" in turn and "satay" in turn, "Peanut sauce" in turn) for turn in turns[3:-1]]
    assert steps == [(True, False), (False, True)] * (len(replies) - 1)
    assert not any("recalled" in turn for turn in turns)
    [recall_id] = sources[-1]["turn"]["recall_ids"]
    assert all(recall_id in prompt for prompt in prompts)


def test_the_chat_goes_on_when_recalld_is_down(say, scenario):
    with socket.socket() as held:  # This is a port of ours on which nothing listens.
        held.bind(("127.0.0.1", 0))
        prompts = say(QUESTION, scenario[1], user="u1", url=f"http://127.0.0.1:{held.getsockname()[1]}")

    assert [QUESTION in prompt for prompt in prompts] == [True] * len(scenario[1])


@pytest.mark.parametrize(
    ("language", "number"),
    [(language, number) for language in ("python", "ts") for number in range(len(snippets(PAGE, language)))],
)
def test_each_snippet_of_the_manual_has_five_lines_at_most_and_remembers(
    language, number, memory, model, variables, request
):
    code = snippets(PAGE, language)[number]
    memory.add_turns([{"role": "user", "content": FACT, "external_id": "m1"}], user_id="u1")
    model.prompts.clear()

    if language == "python":
        printed = request.getfixturevalue("python")(code=code)
    else:
        folder = request.getfixturevalue("typescript_programs")
        printed = run("node", f"snippet{number}.js", cwd=folder, env=variables)

    assert len([line for line in code.splitlines() if line]) <= 5
    if "RecalldStore" in code:
        assert printed == "{'text': 'Likes window seats.'}\n"
    else:
        assert (printed, FACT in json.dumps(model.prompts)) == ("I see.\n", True)


def test_the_packed_typescript_client_installs_alone_compiles_and_runs_its_manual(
    empty_project, node_project, environment
):
    (empty_project / "start.ts").write_text("\n".join(snippets(CHECKOUT / "docs" / "typescript.md", "ts")))

    compile_strictly(node_project, "start.ts", cwd=empty_project)
    printed = run("node", "start.js", cwd=empty_project, env=environment)

    assert [it.name for it in (empty_project / "node_modules").glob("[!.]*")] == ["recalld-client"]
    expected = ["Refunds are paid within 14 days", "I sent the blue kettle back", "refunds.md 1", "not_found"]
    assert [text for text in expected if text not in printed] == []


def test_the_typescript_client_passes_its_own_tests(typescript_programs, environment):
    environment["OPENAPI"] = str(CHECKOUT / "clients" / "openapi.json")

    run("node", "client.test.js", cwd=typescript_programs, env=environment)


def test_the_langgraph_and_agents_adapters_pass_their_own_tests(python_tools, service, variables):
    # An app's key cannot list every user's sources, and the store must work with it all the same.
    created = service.command("key", "create", "app", "--erasure", "--tenant", service.new_tenant().tenant)
    environment = variables | {
        "RECALLD_API_KEY": re.findall(r"rcd_[\w-]+", created)[-1],
        "PYTHONPATH": str(CHECKOUT / "clients" / "python"),
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
    }
    alone = ["-c", "/dev/null", "--rootdir", HERE, "--noconftest", "-pno:cacheprovider"]

    run(python_tools / "pytest", "-q", *alone, HERE / "adapters.py", env=environment)
