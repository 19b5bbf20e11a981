import hashlib
import os
from uuid import UUID

import pytest

from recall.parsers.child import Reader
from recall.sources.lifecycle import withdraw
from tests.fixtures import limited
from tests.memory_project.cli.running import recalld, recalld_json
from tests.recall.parsers.samples import excel, pdf, saved, word

pytestmark = pytest.mark.usefixtures("chosen_tenant")

POLICY = "# Café policy\n\nZoë\u2019s refund of £40 is paid in 14 days \u2013 no later.\n"


def folder_of(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return root


def ingest(*arguments, status=0):
    counts = recalld_json("ingest", *arguments, status=status)
    return {outcome: count for outcome, count in counts.items() if count}


def stored(owner, field="text", **filters):
    return {source["external_id"]: source[field] for source in owner.listed("/v1/sources", **filters)}


def test_a_folder_goes_in_and_a_question_in_other_words_finds_the_passage(tmp_path, owner):
    files = {
        "money/refunds.md": "Refunds are paid within 14 days of a return.",
        "parking.txt": "Visitors park behind the north building.",
        "logo.png": b"\x89PNG",
        ".git/notes.md": "Hidden.",
    }

    assert ingest(folder_of(tmp_path, files), "--collection", "help") == {"added": 2, "unsupported": 1}

    assert stored(owner, "collection") == {"money/refunds.md": "help", "parking.txt": "help"}
    context = recalld("ask", "When do I get my money back?", "--top-k", 1).stdout
    assert '<memory source="money/refunds.md"' in context
    assert files["money/refunds.md"] in context


def test_running_it_again_stores_only_what_changed(tmp_path, owner):
    ingest(folder_of(tmp_path, {"a.md": "Alpha.", "b.md": "Beta.", "c.md": "Gamma."}))
    (tmp_path / "c.md").unlink()
    folder_of(tmp_path, {"b.md": "Beta, revised.", "d.md": "Delta."})

    assert ingest(tmp_path) == {"added": 1, "changed": 1, "unchanged": 1}
    assert stored(owner, "version") == {"a.md": 1, "b.md": 2, "c.md": 1, "d.md": 1}
    assert ingest(tmp_path, "--prune") == {"unchanged": 3, "withdrawn": 1}
    assert owner.everything() == {"Alpha.", "Beta, revised.", "Delta."}


def test_files_as_windows_saves_them_read_as_clean_ones(tmp_path, owner):
    crlf = POLICY.replace("\n", "\r\n")
    files = {
        "plain.md": POLICY.encode(),
        "NOTEPAD.TXT": crlf.encode("utf-8-sig"),
        "unicode.txt": crlf.encode("utf-16"),
        "ansi.txt": crlf.encode("cp1252"),
    }

    ingest(folder_of(tmp_path, files))

    assert stored(owner) == dict.fromkeys(files, POLICY)
    assert stored(owner, "sha256") == {name: hashlib.sha256(raw).hexdigest() for name, raw in files.items()}


def test_valid_utf8_is_never_taken_for_another_encoding(tmp_path, owner):
    ingest(folder_of(tmp_path, {"credits.txt": "# sag\u200be <someone@example.com>, 2018-2019"}))

    assert stored(owner) == {"credits.txt": "# sag\u200be <someone@example.com>, 2018-2019"}


def test_each_bad_file_is_named_and_the_good_ones_go_in(tmp_path, owner):
    owner.add("Private.", external_id="taken.md", user_id="u1")
    files = {"good.md": "Fine.", "taken.md": "Clash.", "binary.txt": bytes(range(256)), "huge.md": "x" * 2000}
    folder_of(tmp_path, {**files, "empty.md": "\n"})
    (tmp_path / "dangling.md").symlink_to("nowhere")
    os.mkfifo(tmp_path / "pipe.md")

    with limited(file_bytes=1000):
        result = recalld("ingest", tmp_path, status=1)

    assert result.stdout == "1 added, 1 empty, 5 failed.\n"
    for line in ("taken.md: external_id", "binary.txt: It is not text", "huge.md: It has 2,000 bytes"):
        assert line in result.stderr
    assert owner.everything() == {"Fine."}


def test_pruning_keeps_a_file_that_failed_and_all_of_a_folder_that_is_missing(tmp_path, owner):
    here = folder_of(tmp_path / "here", {"a.md": "Alpha.", "b.md": "Beta."})
    mount = folder_of(tmp_path / "mount", {"c.md": "Gamma."})
    ingest(here, mount)
    folder_of(here, {"b.md": bytes(range(256))})

    assert ingest(here, mount, "--prune", status=1) == {"unchanged": 2, "failed": 1}
    mount.rename(tmp_path / "gone")
    assert ingest(here, mount, "--prune", status=1) == {"unchanged": 1, "failed": 2}
    mount.mkdir()
    assert "Found no file" in recalld("ingest", mount, "--prune", status=1).stderr
    assert owner.everything() == {"Alpha.", "Beta.", "Gamma."}


def test_two_files_with_one_id_do_not_overwrite_each_other(tmp_path, owner):
    folder_of(tmp_path, {"en/index.md": "Hello.", "fr/index.md": "Bonjour."})

    result = recalld("ingest", tmp_path / "en", tmp_path / "fr", status=1)

    assert "has the same id" in result.stderr
    assert stored(owner) == {"index.md": "Hello."}


def test_a_text_too_long_for_one_request_is_indexed_with_no_worker_running(tmp_path, owner):
    with limited(inline_chars=10):
        assert ingest(folder_of(tmp_path, {"long.md": POLICY}) / "long.md") == {"added": 1}

    assert stored(owner, "status") == {"long.md": "ready"}


def test_pinning_reaches_unchanged_files_and_outlasts_a_plain_run(tmp_path, owner):
    ingest(folder_of(tmp_path, {"a.md": "Alpha."}))
    ingest(tmp_path, "--pin")
    ingest(tmp_path)

    assert stored(owner, "pinned") == {"a.md": True}


def test_it_does_not_undo_a_members_withdrawal(tmp_path, owner, operator):
    ingest(folder_of(tmp_path, {"a.md": "Alpha."}))
    withdraw(actor=operator, source_id=UUID(stored(owner, "id")["a.md"]))

    assert ingest(tmp_path) == {"blocked": 1}
    assert owner.everything() == set()


def test_every_format_goes_in_and_a_file_that_turns_bad_keeps_its_last_version(tmp_path, owner):
    files = {
        "a.PDF": pdf("Alpha."),
        "b.docx": saved(word("Beta.")),
        "~$b.docx": b"A lock file",
        "c.xlsx": saved(excel(Sheet=[["Letter"], ["Gamma"]])),
        "d.html": "<nav>Home</nav><p>Delta.",
        "e.csv": "Letter\nEpsilon",
        "f.jsonl": '{"Letter": "Zeta"}',
    }
    texts = {"Alpha.", "Beta.", "Letter: Gamma", "Delta.", "Letter: Epsilon", "Letter: Zeta"}
    assert ingest(folder_of(tmp_path, files)) == {"added": 6}

    result = recalld("ingest", folder_of(tmp_path, {"a.PDF": pdf(""), "g.exe": b"MZ"}), "--prune", status=1)

    assert result.stdout == "5 unchanged, 1 unsupported, 1 failed.\n"
    assert "a.PDF: Its pages hold no text" in result.stderr
    assert "g.exe: This kind of file cannot be read" in result.stderr
    assert owner.everything() == texts


def test_unchanged_files_are_not_even_parsed(tmp_path, monkeypatch):
    ingest(folder_of(tmp_path, {"a.md": "Alpha.", "b.pdf": pdf("Beta.")}))
    monkeypatch.delattr(Reader, "read")

    assert ingest(tmp_path) == {"unchanged": 2}


def test_a_dry_run_says_what_would_change_and_changes_nothing(tmp_path, owner):
    ingest(folder_of(tmp_path, {"a.md": "Alpha.", "b.md": "Beta.", "c.md": "Gamma."}))
    (tmp_path / "c.md").unlink()
    folder_of(tmp_path, {"b.md": "Beta, revised.", "d.md": "Delta.", "e.pdf": pdf("")})

    foreseen = ingest(tmp_path, "--prune", "--dry-run", status=1)

    assert foreseen == {"added": 1, "changed": 1, "unchanged": 1, "withdrawn": 1, "failed": 1}
    assert owner.everything() == {"Alpha.", "Beta.", "Gamma."}
    assert ingest(tmp_path, "--prune", status=1) == foreseen
