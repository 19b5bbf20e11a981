"""These operations cover coherence reviews."""

from typing import Literal, Unpack

from recalld_client import shapes
from recalld_client.flows import Flow, Pages, listing, operation
from recalld_client.wire import Cursor, Id, Wire, segment

Verdict = Literal["right", "outdated", "wrong", "skipped"]


class ReviewOperations:
    _wire: Wire

    @operation
    def open_review(self, **options: Unpack[shapes.OpenReviewOptions]) -> Flow[shapes.Review]:
        return self._wire.call("POST", "/v1/reviews", options)

    @listing
    def list_reviews(self, **options: Unpack[shapes.ListReviewsOptions]) -> Pages[shapes.Review]:
        return Cursor(self._wire, "/v1/reviews", options)

    @operation
    def get_review(self, id: Id) -> Flow[shapes.Review]:
        return self._wire.call("GET", f"/v1/reviews/{segment(id)}")

    @listing
    def list_review_items(
        self, id: Id, **options: Unpack[shapes.ListReviewItemsOptions]
    ) -> Pages[shapes.ReviewItem]:
        return Cursor(self._wire, f"/v1/reviews/{segment(id)}/items", options)

    @operation
    def give_verdict(
        self, id: Id, item_id: Id, verdict: Verdict, **options: Unpack[shapes.GiveVerdictOptions]
    ) -> Flow[shapes.ReviewItem]:
        """Judge an item of a review. The verdicts `outdated` and `wrong` block the source."""
        return self._wire.call("POST", _verdict(id, item_id), {"verdict": verdict, **options})

    @operation
    def undo_verdict(self, id: Id, item_id: Id) -> Flow[shapes.ReviewItem]:
        return self._wire.call("DELETE", _verdict(id, item_id))

    @operation
    def compare_with_original(
        self, id: Id, source_id: Id, text: str, **options: Unpack[shapes.CompareWithOriginalOptions]
    ) -> Flow[shapes.Comparison]:
        """Mark which of a source's sampled chunks no longer appear in `text`."""
        body = {"source_id": source_id, "text": text, **options}
        return self._wire.call("POST", f"/v1/reviews/{segment(id)}/compare", body)

    @operation
    def sign_off_review(self, id: Id, **options: Unpack[shapes.SignOffReviewOptions]) -> Flow[shapes.Review]:
        return self._wire.call("POST", f"/v1/reviews/{segment(id)}/sign-off", options)


def _verdict(id: Id, item_id: Id) -> str:
    return f"/v1/reviews/{segment(id)}/items/{segment(item_id)}/verdict"
