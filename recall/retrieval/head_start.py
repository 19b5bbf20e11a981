"""Embed a query on another core while its recall is still reading from Postgres.

What is embedded is the query without its speakers' names, and the speakers are known only after that
reading. So the speakers of the same caller's last recall are assumed, and a wrong guess is thrown away.
"""

from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress

from recall.embedders import Embedded, EmbedderError, get_embedder
from recall.masking import mask
from recall.ranking import Step
from recall.ranking.query import without_speakers
from recall.request import RecallRequest
from recall.retrieval import cache
from tenants.models import Tenant

BYTES_FOR_A_NAME = 200

_spare_thread = ThreadPoolExecutor(1, "head start")


class HeadStart:
    def __init__(self, request: RecallRequest, *, tenant: Tenant) -> None:
        self._key = ("speakers", tenant.id, request.user_id, request.case_id)
        is_off = Step.SPEAKERS in tenant.policy.ranking_steps_off
        self._assumed = [] if is_off else cache.cached.get(self._key) or []
        self._subject, _ = without_speakers(request.query, self._assumed)
        self._embedding: Future[Embedded] | None = None
        # A hosted embedder would charge for a wrong guess.
        if tenant.embedder.startswith("local/"):
            with suppress(EmbedderError):
                embedder = get_embedder(tenant.embedder)
                self._embedding = _spare_thread.submit(embedder.attempt_query, mask(self._subject))

    def finish(self, subject: str, *, speakers: list[str]) -> Embedded | None:
        """Return the subject's embedding, unless the guess was wrong or the spare thread has been busy."""
        if speakers != self._assumed:
            cache.cached.put(self._key, speakers, size=BYTES_FOR_A_NAME * (1 + len(speakers)))
        if self._embedding is None or self._embedding.cancel() or subject != self._subject:
            return None
        return self._embedding.result()
