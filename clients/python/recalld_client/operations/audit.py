"""These operations cover receipts, history, the ledger, erasure and legal holds."""

from os import PathLike
from pathlib import Path
from typing import Any, Unpack

from recalld_client import shapes
from recalld_client.flows import Flow, Pages, listing, operation
from recalld_client.wire import Cursor, Id, Wire, segment


class AuditOperations:
    _wire: Wire

    @listing
    def list_recalls(self, **options: Unpack[shapes.ListRecallsOptions]) -> Pages[shapes.Receipt]:
        """List the receipts of recalls, newest first."""
        return Cursor(self._wire, "/v1/recalls", options)

    @operation
    def get_recall(self, id: Id) -> Flow[shapes.Receipt]:
        """Return a recall's receipt, which says who asked what and which context they were given."""
        return self._wire.call("GET", f"/v1/recalls/{segment(id)}")

    @listing
    def list_answers(self, **options: Unpack[shapes.ListAnswersOptions]) -> Pages[shapes.Said]:
        """List what the assistant said on a subject, with what each answer drew on."""
        return Cursor(self._wire, "/v1/answers", options)

    @listing
    def list_exposure(self, id: Id, **options: Unpack[shapes.ListExposureOptions]) -> Pages[shapes.Exposure]:
        """List the recalls that were given a source, or an answer based on it."""
        return Cursor(self._wire, f"/v1/sources/{segment(id)}/exposure", options)

    @listing
    def list_timeline(self, id: Id, **options: Unpack[shapes.ListTimelineOptions]) -> Pages[shapes.Event]:
        """List a case's turns, documents, recalls and signals, in order."""
        return Cursor(self._wire, f"/v1/cases/{segment(id)}/timeline", options)

    @listing
    def list_history(self, **options: Unpack[shapes.ListHistoryOptions]) -> Pages[shapes.HeldVersion]:
        """List the sources as they stood at a time, or every version that held a text."""
        return Cursor(self._wire, "/v1/history", options)

    @listing
    def list_changes(self, **options: Unpack[shapes.ListChangesOptions]) -> Pages[shapes.Change]:
        return Cursor(self._wire, "/v1/history/changes", options)

    @listing
    def list_ledger(self, **options: Unpack[shapes.ListLedgerOptions]) -> Pages[shapes.Entry]:
        return Cursor(self._wire, "/v1/ledger", options)

    @operation
    def get_checkpoint(self) -> Flow[shapes.Checkpoint]:
        """Return the ledger's latest entry, to keep elsewhere and give to `verify_ledger` later."""
        return self._wire.call("GET", "/v1/ledger/checkpoint")

    @operation
    def verify_ledger(self, **options: Unpack[shapes.VerifyLedgerOptions]) -> Flow[shapes.Verification]:
        return self._wire.call("POST", "/v1/ledger/verify", options)

    @operation
    def download_csv(self, /, route: str, to: str | PathLike[str], **filters: Any) -> Flow[Path]:
        """Save the whole of a list that has `format=csv`, such as `/v1/recalls`."""
        if not route.startswith("/v1/"):
            raise ValueError("Give a route such as /v1/recalls.")
        return self._wire.download(route, {**filters, "format": "csv"}, to=Path(to), media_type="text/csv")

    @operation
    def erase(self, **options: Unpack[shapes.EraseOptions]) -> Flow[shapes.Erasure]:
        """Erase one `user_id`, `case_id` or `source_id` for good."""
        return self._wire.call("POST", "/v1/erasures", options)

    @listing
    def list_erasures(self, **options: Unpack[shapes.ListErasuresOptions]) -> Pages[shapes.Erasure]:
        return Cursor(self._wire, "/v1/erasures", options)

    @operation
    def get_erasure(self, id: Id) -> Flow[shapes.Erasure]:
        return self._wire.call("GET", f"/v1/erasures/{segment(id)}")

    @operation
    def forget(self, user_id: str, **options: Unpack[shapes.ForgetOptions]) -> Flow[shapes.Forgotten]:
        """Withdraw a user's `source_id`, or what they said `about` a topic, with its replies and echoes."""
        return self._wire.call("POST", "/v1/forget", {"user_id": user_id, **options})

    @listing
    def list_forgettings(self, **options: Unpack[shapes.ListForgettingsOptions]) -> Pages[shapes.Forgetting]:
        return Cursor(self._wire, "/v1/forgettings", options)

    @operation
    def undo_forgetting(self, id: Id) -> Flow[shapes.Forgetting]:
        return self._wire.call("POST", f"/v1/forgettings/{segment(id)}/undo")

    @operation
    def place_hold(self, **options: Unpack[shapes.PlaceHoldOptions]) -> Flow[shapes.Hold]:
        """Keep one `user_id`, `case_id` or `source_id` from erasure and expiry."""
        return self._wire.call("POST", "/v1/holds", options)

    @listing
    def list_holds(self, **options: Unpack[shapes.ListHoldsOptions]) -> Pages[shapes.Hold]:
        return Cursor(self._wire, "/v1/holds", options)

    @operation
    def get_hold(self, id: Id) -> Flow[shapes.Hold]:
        return self._wire.call("GET", f"/v1/holds/{segment(id)}")

    @operation
    def release_hold(self, id: Id) -> Flow[None]:
        return self._wire.call("DELETE", f"/v1/holds/{segment(id)}")
