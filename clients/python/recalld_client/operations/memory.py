"""These operations cover sources, turns, cases, recall, and the state of the service."""

from collections.abc import Iterable, Mapping
from os import PathLike
from pathlib import Path
from typing import Unpack

from recalld_client import shapes
from recalld_client.flows import Flow, Pages, listing, operation
from recalld_client.wire import Cursor, Id, Message, Wire, segment


class MemoryOperations:
    _wire: Wire

    @operation
    def recall(self, query: str, **options: Unpack[shapes.RecallOptions]) -> Flow[shapes.ExplainedAnswer]:
        """Find the stored text that is relevant. The answer's `context` is ready for a prompt, or is None."""
        return self._wire.call("POST", "/v1/recall", {"query": query, **options})

    @operation
    def add_turns(
        self, turns: Iterable[Message], **options: Unpack[shapes.AddTurnsOptions]
    ) -> Flow[shapes.WrittenBatch]:
        """Record chat messages in order. Either all of them are stored, or none is."""
        return self._wire.call("POST", "/v1/turns", {"turns": turns, **options})

    @operation
    def add_source(self, text: str, **options: Unpack[shapes.AddSourceOptions]) -> Flow[shapes.Written]:
        """Add a document, or a version of the one with that `external_id`."""
        return self._wire.call("POST", "/v1/sources", {"text": text, **options})

    @operation
    def upload_source(
        self,
        file: str | PathLike[str],
        *,
        content: bytes | None = None,
        encoding: str | None = None,
        **options: Unpack[shapes.AddSourceOptions],
    ) -> Flow[shapes.Written]:
        """Add a file, such as a PDF. If `content` is given, `file` supplies only the name.

        `encoding` names the encoding of a text file, which is otherwise detected.
        """
        path = Path(file)
        sent: bytes = (yield path.read_bytes) if content is None else content
        written: shapes.Written = yield from self._wire.upload(
            "/v1/sources",
            name=path.name,
            content=sent,
            fields={**options, "encoding": encoding} if encoding else options,
        )
        return written

    @operation
    def add_sources(
        self, sources: Iterable[shapes.NewSourceRequest], **options: Unpack[shapes.AddSourcesOptions]
    ) -> Flow[shapes.WrittenBatch]:
        """Add many documents. Either all of them are stored, or none is."""
        return self._wire.call("POST", "/v1/sources/batch", {"sources": sources, **options})

    @operation
    def sync_sources(
        self, collection: str, manifest: Mapping[str, str], **options: Unpack[shapes.SyncSourcesOptions]
    ) -> Flow[shapes.Differences]:
        """Compare a collection with a manifest of `external_id` to SHA-256, to learn what needs sending."""
        body = {"collection": collection, "manifest": manifest, **options}
        return self._wire.call("POST", "/v1/sources/sync", body)

    @listing
    def list_sources(self, **options: Unpack[shapes.ListSourcesOptions]) -> Pages[shapes.Source]:
        """List sources, oldest first. A session's turns come in order."""
        return Cursor(self._wire, "/v1/sources", options)

    @operation
    def get_source(self, id: Id) -> Flow[shapes.Source]:
        return self._wire.call("GET", f"/v1/sources/{segment(id)}")

    @operation
    def change_source(self, id: Id, **options: Unpack[shapes.ChangeSourceOptions]) -> Flow[shapes.Written]:
        """Change some fields of a source, which makes a new version."""
        return self._wire.call("PATCH", f"/v1/sources/{segment(id)}", options)

    @operation
    def withdraw_source(self, id: Id) -> Flow[None]:
        """Stop recalling a source. Its history is kept."""
        return self._wire.call("DELETE", f"/v1/sources/{segment(id)}")

    @operation
    def restore_source(self, id: Id, **options: Unpack[shapes.RestoreSourceOptions]) -> Flow[shapes.Written]:
        return self._wire.call("POST", f"/v1/sources/{segment(id)}/restore", options)

    @listing
    def list_versions(self, id: Id, **options: Unpack[shapes.ListVersionsOptions]) -> Pages[shapes.Version]:
        return Cursor(self._wire, f"/v1/sources/{segment(id)}/versions", options)

    @listing
    def list_facts(
        self, user_id: str | int, **options: Unpack[shapes.ListFactsOptions]
    ) -> Pages[shapes.Fact]:
        """List the standing facts, preferences and instructions of a user, oldest first."""
        return Cursor(self._wire, "/v1/profile", {"user_id": user_id, **options})

    @listing
    def list_summary(self, **options: Unpack[shapes.ListSummaryOptions]) -> Pages[shapes.SummaryLine]:
        """List the lines of the summary of a `user_id` or a `case_id`, oldest first."""
        return Cursor(self._wire, "/v1/summary", options)

    @listing
    def list_inputs(self, id: Id, **options: Unpack[shapes.ListInputsOptions]) -> Pages[shapes.Source]:
        """List the turns that a language model made a fact or a summary line from."""
        return Cursor(self._wire, f"/v1/sources/{segment(id)}/inputs", options)

    @operation
    def get_distilling(self) -> Flow[shapes.Distilling]:
        """Tell what distilling has cost this month, and what it has left to do."""
        return self._wire.call("GET", "/v1/distilling")

    @operation
    def add_fact(
        self, text: str, user_id: str | int, **options: Unpack[shapes.AddFactOptions]
    ) -> Flow[shapes.Fact]:
        return self._wire.call("POST", "/v1/profile", {"text": text, "user_id": user_id, **options})

    @operation
    def get_fact(self, id: Id) -> Flow[shapes.Fact]:
        return self._wire.call("GET", f"/v1/profile/{segment(id)}")

    @operation
    def correct_fact(self, id: Id, **options: Unpack[shapes.CorrectFactOptions]) -> Flow[shapes.Fact]:
        """Change a fact's text or category, which makes a new version."""
        return self._wire.call("PATCH", f"/v1/profile/{segment(id)}", options)

    @operation
    def remove_fact(self, id: Id) -> Flow[None]:
        """Take a fact out of its user's profile. Its history and its turn are kept."""
        return self._wire.call("DELETE", f"/v1/profile/{segment(id)}")

    @operation
    def get_time_zone(self, user_id: str | int) -> Flow[shapes.TimeZone]:
        return self._wire.call("GET", "/v1/profile/time-zone", {"user_id": user_id})

    @operation
    def set_time_zone(self, user_id: str | int, time_zone: str | None) -> Flow[shapes.TimeZone]:
        """Set a user's time zone to an IANA name, or clear it with None."""
        return self._wire.call("PUT", "/v1/profile/time-zone", {"user_id": user_id, "time_zone": time_zone})

    @listing
    def list_users(self, **options: Unpack[shapes.ListUsersOptions]) -> Pages[shapes.User]:
        """List the users, newest first, with their counts and last activity."""
        return Cursor(self._wire, "/v1/users", options)

    @operation
    def merge_users(
        self, from_: str | int, into: str | int, **options: Unpack[shapes.MergeUsersOptions]
    ) -> Flow[shapes.Merged]:
        """Move everything of one user to another, such as a visitor's memory to their account."""
        return self._wire.call("POST", "/v1/users/merge", {"from": from_, "into": into, **options})

    @operation
    def save_case(self, case_id: str | int, **options: Unpack[shapes.SaveCaseOptions]) -> Flow[shapes.Case]:
        """Add a case, or change the one with this id of yours."""
        return self._wire.call("POST", "/v1/cases", {"case_id": case_id, **options})

    @operation
    def save_cases(
        self, cases: Iterable[shapes.NewCaseRequest], **options: Unpack[shapes.SaveCasesOptions]
    ) -> Flow[shapes.SavedCases]:
        return self._wire.call("POST", "/v1/cases/batch", {"cases": cases, **options})

    @listing
    def list_cases(self, **options: Unpack[shapes.ListCasesOptions]) -> Pages[shapes.Case]:
        return Cursor(self._wire, "/v1/cases", options)

    @operation
    def get_case(self, id: Id) -> Flow[shapes.Case]:
        """Return the case with recalld's `id`.

        To find a case by your own id, use `list_cases(case_id=...)`.
        """
        return self._wire.call("GET", f"/v1/cases/{segment(id)}")

    @operation
    def change_case(self, id: Id, **options: Unpack[shapes.ChangeCaseOptions]) -> Flow[shapes.Case]:
        return self._wire.call("PATCH", f"/v1/cases/{segment(id)}", options)

    @operation
    def get_stats(self, **options: Unpack[shapes.GetStatsOptions]) -> Flow[shapes.Stats]:
        """Count what the tenant holds, or one user or case."""
        return self._wire.call("GET", "/v1/stats", options)

    @operation
    def get_settings(self) -> Flow[shapes.Policy]:
        return self._wire.call("GET", "/v1/settings")

    @operation
    def change_settings(self, **options: Unpack[shapes.ChangeSettingsOptions]) -> Flow[shapes.Policy]:
        return self._wire.call("PATCH", "/v1/settings", options)

    @operation
    def export(self, to: str | PathLike[str], **options: Unpack[shapes.ExportOptions]) -> Flow[Path]:
        """Save the tenant, or one user or case, as a zip of Parquet tables. This may need a long timeout."""
        return self._wire.download("/v1/export", options, to=Path(to), media_type="application/zip")

    @operation
    def check_alive(self) -> Flow[dict[str, str]]:
        """Raise an error unless the server's process answers."""
        return self._wire.call("GET", "/healthz")

    @operation
    def check_ready(self) -> Flow[dict[str, str]]:
        """Raise an error unless the server is ready to serve requests."""
        return self._wire.call("GET", "/readyz")
