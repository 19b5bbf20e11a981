"""Register the `distil` job, and the hooks through which it follows the turns."""

from datetime import timedelta

from django.conf import settings

from distil import job, queue, rejections
from recall.sources.derived import hooks
from recalld_core import jobs

hooks.turns_written = queue.queue_written
hooks.texts_lost = queue.queue_lost
hooks.texts_rejected = rejections.record_rejections

jobs.register(
    jobs.JobKind(
        name=queue.KIND,
        run_slice=job.run_slice,
        request=queue.request_distilling,
        hung_after=timedelta(minutes=2, seconds=settings.CHAT_SECONDS),
    )
)
