"""These operations give feedback, and control the jobs that learn from it."""

from typing import Literal, Unpack

from recalld_client import shapes
from recalld_client.flows import Flow, Pages, listing, operation
from recalld_client.wire import Cursor, Id, Wire, segment

Signal = Literal["helpful", "unhelpful", "follow_up", "correction", "rephrase", "abandoned"]


class LearningOperations:
    _wire: Wire

    @operation
    def give_feedback(
        self, recall_id: Id, signal: Signal, **options: Unpack[shapes.GiveFeedbackOptions]
    ) -> Flow[shapes.Signal]:
        """Say how a recall went. The ranking changes with the next scoring run."""
        return self._wire.call("POST", "/v1/feedback", {"recall_id": recall_id, "signal": signal, **options})

    @operation
    def start_job(self, kind: str, **options: Unpack[shapes.StartJobOptions]) -> Flow[shapes.Job]:
        """Queue a job of the kind `scoring`, `expiry`, `review` or `reembed`."""
        return self._wire.call("POST", "/v1/jobs", {"kind": kind, **options})

    @operation
    def get_job(self, id: Id) -> Flow[shapes.Job]:
        return self._wire.call("GET", f"/v1/jobs/{segment(id)}")

    @listing
    def list_jobs(self, **options: Unpack[shapes.ListJobsOptions]) -> Pages[shapes.Job]:
        return Cursor(self._wire, "/v1/jobs", options)

    @operation
    def cancel_job(self, id: Id, **options: Unpack[shapes.CancelJobOptions]) -> Flow[shapes.Job]:
        """Stop a re-embedding."""
        return self._wire.call("POST", f"/v1/jobs/{segment(id)}/cancel", options)

    @listing
    def list_runs(self, **options: Unpack[shapes.ListRunsOptions]) -> Pages[shapes.Run]:
        """List the scoring runs, newest first."""
        return Cursor(self._wire, "/v1/runs", options)

    @operation
    def get_run(self, id: Id) -> Flow[shapes.RunDetail]:
        return self._wire.call("GET", f"/v1/runs/{segment(id)}")

    @operation
    def activate_run(self, id: Id, **options: Unpack[shapes.ActivateRunOptions]) -> Flow[shapes.Run]:
        """Put this run in force."""
        return self._wire.call("POST", f"/v1/runs/{segment(id)}/activate", options)

    @operation
    def roll_back_run(self, id: Id, **options: Unpack[shapes.RollBackRunOptions]) -> Flow[shapes.Run]:
        """Take this run out of force. Later runs leave out the feedback that it learned from."""
        return self._wire.call("POST", f"/v1/runs/{segment(id)}/rollback", options)

    @listing
    def list_gaps(self, **options: Unpack[shapes.ListGapsOptions]) -> Pages[shapes.Gap]:
        """List the questions that memory fails to answer, the most asked first."""
        return Cursor(self._wire, "/v1/gaps", options)

    @listing
    def list_expiring(self, **options: Unpack[shapes.ListExpiringOptions]) -> Pages[shapes.Expiring]:
        """List the passages that will be archived soon, unless they are recalled first."""
        return Cursor(self._wire, "/v1/expiring", options)
