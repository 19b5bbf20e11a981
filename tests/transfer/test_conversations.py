import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from recalld_core.errors import Invalid
from tests.memory_project.cli.running import recalld, recalld_json
from transfer.chats.read import read_times

ASKED, ANSWERED = "My café\u2019s invoice is late, again.", "We chased the payment today."
CSV = f"""case,user,role,content,time,channel
c1,ana,user,"{ASKED}",2024-03-01T09:30:00Z,mail
c1,ana,assistant,{ANSWERED},2024-03-01T09:45:00Z,mail
"""
SAVED_BY_EXCEL = f"""Tickets, March\r\n\r
Case ID;User;Role;Content;Time;channel\r
c1;ana;User;{ASKED};01.03.2024 09:30;mail\r
;;;;;\r
c1;ana;Assistant;{ANSWERED};01.03.2024 09:45;mail\r
"""
LINES = "\n".join(
    json.dumps({"case": "c1", "user": "ana", "metadata": {"channel": "mail"}, **turn})
    for turn in (
        {"role": "user", "content": ASKED, "time": 1709285400},
        {
            "role": "assistant",
            "content": [{"type": "text", "text": ANSWERED}],
            "time": "2024-03-01T10:45+01:00",
        },
    )
)


@pytest.fixture
def run(tmp_path, tenant):
    def run(name, content, *options, status=0):
        if isinstance(content, pa.Table):
            pq.write_table(content, tmp_path / name, compression="zstd")
        else:
            (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        arguments = ("import", tmp_path / name, "--tenant", tenant.name, *options)
        if status:
            return recalld(*arguments, status=status).stderr
        return {key: n for key, n in recalld_json(*arguments).items() if n and key != "tenant_id"}

    return run


@pytest.mark.parametrize(
    ("name", "content"),
    [("old.csv", CSV), ("OLD.CSV", SAVED_BY_EXCEL.encode("cp1252")), ("old.jsonl", LINES.encode("utf-16"))],
    ids=["csv", "excel", "jsonl"],
)
def test_old_conversations_come_in_once_with_their_case_role_and_time(run, owner, name, content):
    assert run(name, content) == {"added": 2}
    assert run(name, content) == {"unchanged": 2}

    turns = owner.listed("/v1/sources", case_id="c1")
    assert [(t["user_id"], t["turn"]["role"], t["text"], t["occurred_at"], t["metadata"]) for t in turns] == [
        ("ana", "user", ASKED, "2024-03-01T09:30:00Z", {"channel": "mail"}),
        ("ana", "assistant", ANSWERED, "2024-03-01T09:45:00Z", {"channel": "mail"}),
    ]
    assert ASKED in owner.texts("overdue bill", case_id="c1")
    assert owner.everything() == set()


def test_the_same_words_twice_are_two_turns_and_a_longer_file_adds_its_new_ones(run):
    assert run("a.csv", "role,content\nuser,Thanks\nuser,Thanks", "--user", "ana") == {"added": 2}

    longer = "role,content\nuser,Thanks\nuser,Thanks\nuser,Bye"
    assert run("a.csv", longer, "--user", "ana") == {"added": 1, "unchanged": 2}


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv", CSV + ",,user,Whose?,,", "Row 4: It has no user and no case"),
        ("a.csv", CSV + "c1,ana,,Who?,,", "Row 4: role"),
        ("a.csv", CSV + "c1,ana,user,When?,soon,", "Row 4: 'soon' is not a time"),
        ("a.csv", CSV + "c1,ana,user,When?,01/02/2024,", "--date-order"),
        ("a.csv", CSV + "c1,ana,user,Well, yes,,mail", "Row 4 has more values"),
        ("a.csv", "case,body\nc1,Hello", "no column named content"),
        ("a.csv", "case,role,content,content\nc1,user,Hello,Lost", "two columns named content"),
        ("a.jsonl", LINES[:-5], "Line 2 is not valid JSON"),
        ("a.jsonl", LINES + "\n3", "Row 3 is not a JSON object"),
        ("a.jsonl", "\n", "holds no turns"),
        ("a.pdf", "%PDF-", "cannot be imported"),
    ],
    ids=range(11),
)
def test_a_faulty_file_stores_nothing_and_names_the_row(run, owner, name, content, cause):
    refusal = run(name, content, status=1)

    assert name in refusal
    assert cause in refusal
    assert owner.listed("/v1/sources") == []


@pytest.mark.parametrize(
    "written", ["2024-03-01 12:00", "2024/03/01 12:00:00", "1 Mar 2024 12:00 PM", "45352.5", "1709294400000"]
)
def test_a_time_is_read_however_it_is_written(written):
    assert read_times({1: written}, order=None)[1].isoformat() == "2024-03-01T12:00:00+00:00"


def test_the_column_or_the_option_settles_whether_the_day_comes_first():
    assert read_times({1: "01/02/2024", 2: "13/02/2024"}, order=None)[1].month == 2
    assert read_times({1: "01/02/2024", 2: "02/13/2024"}, order=None)[1].month == 1
    assert read_times({1: "01/02/2024"}, order="dmy")[1].month == 2
    with pytest.raises(Invalid, match="Row 2"):
        read_times({1: "13/02/2024", 2: "02/13/2024"}, order=None)


FFAI_TEXT = "Why is the invoice late?\nThe client pays after 60 days."
FFAI_TURN = {
    "role": "assistant",
    "content": [{"type": "text", "text": FFAI_TEXT}],
    "timestamp": 1709285400.25,
    "metadata": {"prompt_name": "billing"},
}
FFAI_METADATA = {"prompt_name": "billing", "usage": {"tokens": [12, 7.5], "cached": False}}


def ffai(*rows, version=1):
    """Each row is (text, turn, metadata)."""
    return pa.table(
        {
            "text": pa.array([text for text, _, _ in rows], pa.large_string()),
            "embedding": pa.array([[0.5, 0.25] for _ in rows], pa.large_list(pa.float64())),
            "turn": pa.array([json.dumps(turn) for _, turn, _ in rows], pa.large_string()),
            "metadata": pa.array([json.dumps(metadata) for _, _, metadata in rows], pa.large_string()),
            "_schema_version": pa.array([version] * len(rows), pa.int8()),
        }
    )


def test_ffais_file_is_embedded_anew_and_recalled_with_its_metadata_whole(run, owner):
    first, odd = (FFAI_TEXT, FFAI_TURN, FFAI_METADATA), ("Owls\0 hoot.", {}, {"score": float("nan")})

    assert run("ffai_turns.parquet", ffai(first), "--user", "ana") == {"added": 1}
    assert run("ffai_turns.parquet", ffai(first, odd), "--user", "ana") == {"added": 1, "unchanged": 1}

    found = owner.recall("payment chasing", user_id="ana", filters={"prompt_name": "billing"})["results"]
    assert [(each["text"], each["turn"], each["metadata"]) for each in found] == [first]
    assert found[0]["occurred_at"] == "2024-03-01T09:30:00.250000Z"
    assert owner.recall("owls", user_id="ana")["results"][0]["metadata"] == {"score": None}
    assert run("empty.parquet", ffai(), "--user", "ana") == {}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (ffai((FFAI_TEXT, FFAI_TURN, {}), version=2), "schema version 2"),
        (ffai((FFAI_TEXT, FFAI_TURN, {})).drop_columns("_schema_version"), "no column _schema_version"),
        (ffai((FFAI_TEXT, FFAI_TURN, {}), ("Text", [1], {})), "Row 2"),
        (ffai((FFAI_TEXT, FFAI_TURN, {"long": "a" * 20_000})), "Row 1: It has 20,011 bytes"),
        (b"PAR1 and then the power went", "cut short"),
    ],
    ids=range(5),
)
def test_an_ffai_file_of_an_unknown_version_or_a_damaged_one_is_refused(run, owner, content, cause):
    assert cause in run("turns.parquet", content, "--case", "c1", status=1)
    assert owner.listed("/v1/sources") == []


def test_ffais_file_needs_to_be_told_whose_it_is(run):
    assert "--user or --case" in run("turns.parquet", ffai((FFAI_TEXT, FFAI_TURN, {})), status=1)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", "user,role,content,body\nana,user,,Hello\nana,assistant, ,Hi\n"),
        ("a.jsonl", '{"user": "ana", "role": "user", "content": "", "body": "Hello"}'),
    ],
)
def test_a_wholly_empty_content_column_is_refused(run, name, content):
    assert "empty in every row" in run(name, content, status=1)


def test_a_named_encoding_is_obeyed(run, owner):
    run("a.csv", "user,role,content\nana,user,Да\n".encode("cp866"), "--encoding", "cp866")

    assert [turn["text"] for turn in owner.listed("/v1/sources")] == ["Да"]
