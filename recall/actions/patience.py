"""How a job waits for an embedder. This is the one place where a failed request is tried again."""

import logging
import random
from datetime import timedelta

from recall.embedders import EmbedderError, EmbedderUnavailable
from recalld_core.jobs import Again
from recalld_core.models import Job

FIRST_PAUSE_SECONDS, LONGEST_PAUSE_SECONDS = 0.25, 15.0
# Short at first, so that a reply which never comes holds a worker briefly; then long, for a slow server.
REPLY_SECONDS = (5.0, 10.0, 20.0)

logger = logging.getLogger(__name__)


def seconds_to_wait(job: Job) -> float:
    return REPLY_SECONDS[min(int(job.params.get("setbacks", 0)), len(REPLY_SECONDS) - 1)]


def pause_after(job: Job, obstacle: EmbedderError | None, *, advanced: bool) -> Again:
    """The pause doubles with each slice that gets nothing done, and is never less than the provider asks."""
    setbacks = job.params["setbacks"] = 0 if advanced else job.params.get("setbacks", 0) + 1
    if obstacle is None:
        return Again()
    if setbacks.bit_count() == 1:  # ever more rarely
        logger.warning("Job %s is waiting. %s", job, obstacle)
    backoff = min(FIRST_PAUSE_SECONDS * 2 ** min(setbacks, 10), LONGEST_PAUSE_SECONDS) * random.uniform(
        0.5, 1
    )
    asked = obstacle.retry_after if isinstance(obstacle, EmbedderUnavailable) else None
    return Again(timedelta(seconds=max(backoff, asked or 0)), error=str(obstacle))
