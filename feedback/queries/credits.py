from django.db.models import QuerySet

from feedback.crediting import Share
from feedback.models import Credit
from feedback.tally import Teaching

COLUMNS = (
    *("receipt_id", "since", "until", "at", "teacher_id", "live", "failed_id"),
    *("passage_ids", "marks", "votes", "weights", "cues"),
)


def teachings(credits: QuerySet[Credit]) -> list[Teaching]:
    return [
        Teaching(
            recall_id=recall_id,
            since=since,
            until=until,
            at=at,
            teacher_id=teacher_id,
            live=live,
            failed_id=failed_id,
            shares=[
                Share(passage_id=passage_id, mark=mark, vote=vote, weight=weight, cues=cues)
                for passage_id, mark, vote, weight, cues in zip(*arrays, strict=True)
            ],
        )
        for recall_id, since, until, at, teacher_id, live, failed_id, *arrays in credits.values_list(*COLUMNS)
    ]
