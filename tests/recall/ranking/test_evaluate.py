import json

import pytest
from click.testing import CliRunner

from memory_project.cli.commands.evaluate import command
from recall.evaluation.questions import read_questions
from recall.models import Receipt
from recall.parsers.document import UnreadableFile
from recalld_core.db.isolation import in_tenant
from recalld_core.errors import Invalid

QUESTIONS = """question,sources,user_id
how long does delivery take?,delivery.md,
what am I allergic to?,m1,ana
when do parcels arrive?,refunds.md,
who painted the Mona Lisa?,refunds.md|delivery.md,
what are the moons of Jupiter?,,
"""


def evaluate(api, questions, *options):
    arguments = ["-", "--tenant", api.tenant.name, "--top-k", "1", *options]
    return CliRunner().invoke(command, arguments, input=questions, catch_exceptions=False).stdout


@pytest.fixture
def shop(app):
    app.add("Delivery of parcels takes three working days.", external_id="delivery.md")
    app.add("Refunds are paid to the original card.", external_id="refunds.md")
    app.say({"role": "user", "content": "I am allergic to nuts.", "external_id": "m1"}, user_id="ana")
    return app


def test_it_gives_the_hit_rate_the_misses_and_what_each_floor_would_silence(shop):
    report = json.loads(evaluate(shop, QUESTIONS, "--json"))
    assert (report["hit_rate"], report["answerable"], report["unanswerable"]) == (0.5, 4, 1)
    assert [(miss["line"], miss["reason"]) for miss in report["misses"]] == [
        (4, "not_found"),
        (5, "below_floor"),
    ]
    in_force = {"floor": 0.3, "hits": 2, "silenced_answerable": 1, "silenced_unanswerable": 1}
    assert in_force in report["floors"]
    assert "Hit rate: 50.0% (2 of 4)" in evaluate(shop, QUESTIONS)


def test_it_does_not_count_as_anyone_having_been_told(shop):
    evaluate(shop, QUESTIONS)
    with in_tenant(shop.tenant.id):
        assert not Receipt.objects.exists()


def test_a_misspelt_source_is_an_error_and_not_a_miss(shop):
    with pytest.raises(Invalid, match=r"Line 2.*'delivry\.md'"):
        evaluate(shop, "question,sources\nwhen?,delivry.md")


@pytest.mark.parametrize(
    "content",
    [
        'question,sources\n"Café, or tea?",a|7\n'.encode(),
        'Our questions;\r\n\r\n"Query";" Source "\r\nCafé, or tea?;a\r\n;\r\nCafé, or tea?;7\r\n'.encode(
            "cp1252"
        ),
        'sources\tnote\tquestion\n"a\n7"\tx\tCafé, or tea?'.encode("utf-16"),
        '\n{"question": "Café, or tea?", "sources": ["a", 7], "user_id": null}\n\n'.encode("utf-8-sig"),
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(content):
    [question] = read_questions(content)
    assert (question.text, question.sources, question.user_id) == ("Café, or tea?", ("a", "7"), None)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"when?,a", "header row"),
        (b"question,sources\n", "no questions"),
        (b"question,sources\n,a", "Line 2 has no question"),
        (b"question,sources\ntea, or coffee?,a", "Line 2 has more cells"),
        (b'question,sources\nok,a\n"open,a\n', "Line 3 is not valid CSV"),
        (b"question,query,sources\n", "`question` twice"),
        (b'{"question": "when?"}', "Line 1 has no `sources`"),
        (b'{"question": "when?", "sources": {}}', "`sources` must be text"),
        (b'{"question": "when?", "sources": []}\n[1]', "Line 2 is not a JSON object"),
    ],
)
def test_a_bad_file_is_refused_with_its_line_and_cause(content, cause):
    with pytest.raises(UnreadableFile, match=cause):
        read_questions(content)
