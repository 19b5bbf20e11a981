"""An embedder that calls a provider over HTTP, in batches and within a deadline.

When a batch is refused, it finds the text that caused the refusal.
"""

import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass, field

from recall.chunking import Tokenizer
from recall.embedders.base import Embedded, Embedder, Model, Outcome
from recall.embedders.breaker import Breaker
from recall.embedders.endpoint import Endpoint, OverTheRateLimit, Refused, TimedOut
from recall.embedders.errors import EmbedderError, EmbedderMisconfigured, EmbedderUnavailable, TextRejected
from recall.embedders.names import whole_setting

HARMLESS_TEXT = "hello"
# A server error is blamed on a text only if that text fails this many times in a row while a harmless text
# never fails. A provider that fails at random does that to fewer than one text in a million.
ROUNDS_TO_BLAME = 10
PROBE_SECONDS = 5.0
MAX_ROUND_CHARS = 200_000  # Storing this much takes a second. See benchmarks.hosted.ingest.


@dataclass(frozen=True, slots=True, kw_only=True)
class Limits:
    texts: int
    tokens: int
    concurrency: int = 4

    def as_configured(self) -> "Limits":
        return Limits(
            texts=whole_setting("RECALLD_EMBEDDER_BATCH", self.texts),
            tokens=whole_setting("RECALLD_EMBEDDER_BATCH_TOKENS", self.tokens),
            concurrency=whole_setting("RECALLD_EMBEDDER_CONCURRENCY", self.concurrency),
        )


@dataclass
class _Call:
    """Collects the results of the requests that one call has made so far."""

    deadline: float
    found: dict[str, Outcome] = field(default_factory=dict)
    tokens: list[int] = field(default_factory=list)


class HostedEmbedder(Embedder):
    def __init__(
        self, embedder_id: str, *, model: Model, tokenizer: Tokenizer, endpoint: Endpoint, limits: Limits
    ) -> None:
        super().__init__(embedder_id, model=model, tokenizer=tokenizer)
        self._endpoint, self._limits = endpoint, limits.as_configured()
        self._batch_size, self._batch_tokens = self._limits.texts, self._limits.tokens
        self.round_chars = min(MAX_ROUND_CHARS, 4 * self._limits.tokens * self._limits.concurrency)
        self._breaker = Breaker(lambda: self._probe(deadline=time.monotonic() + PROBE_SECONDS))

    def embed_windows(self, texts: Sequence[str], *, seconds: float) -> Embedded:
        call = _Call(deadline=time.monotonic() + seconds)
        batches = list(self._batches(texts))
        # Even a single request runs in a thread, because a DNS look-up ignores timeouts.
        pool = ThreadPoolExecutor(self._limits.concurrency, thread_name_prefix="embedder")
        done, _ = wait([pool.submit(self._embed_batch, batch, call) for batch in batches], seconds + 0.1)
        pool.shutdown(wait=False, cancel_futures=True)
        for future in done:
            future.result()
        late = TimedOut("The embedder did not answer in time.")
        outcomes = [call.found.get(text, late) for text in texts]
        self._adapt(batches, outcomes)
        return Embedded(outcomes, sum(call.tokens))

    def _batches(self, texts: Sequence[str]) -> Iterator[list[str]]:
        batch: list[str] = []
        tokens = 0
        for text in texts:
            needed = self._tokens(text)
            if batch and (len(batch) >= self._batch_size or tokens + needed > self._batch_tokens):
                yield batch
                batch, tokens = [], 0
            batch.append(text)
            tokens += needed
        yield batch

    def _tokens(self, text: str) -> int:
        return self.tokenizer.count(text) + 2

    def _adapt(self, batches: Sequence[Sequence[str]], outcomes: Sequence[Outcome]) -> None:
        """Adjust the batch size, so that a server too slow for a full batch still makes progress."""
        largest = max(map(len, batches))
        if largest > 1 and all(isinstance(outcome, TimedOut) for outcome in outcomes):
            self._batch_size = max(largest // 2, self._batch_size // 2)
        elif not any(isinstance(outcome, TimedOut) for outcome in outcomes):
            self._batch_size = min(self._limits.texts, self._batch_size + 1 + self._batch_size // 4)

    def _embed_batch(self, texts: Sequence[str], call: _Call) -> None:
        try:
            self._breaker.check()
            if time.monotonic() < call.deadline:
                self._request(texts, call)
        except EmbedderError as error:
            for text in texts:
                call.found.setdefault(text, error)

    def _request(self, texts: Sequence[str], call: _Call) -> None:
        try:
            self._isolate(texts, call)
        except EmbedderError as error:
            self._breaker.failed(error)
            raise
        self._breaker.succeeded()

    def _isolate(self, texts: Sequence[str], call: _Call) -> None:
        """Embed `texts`. If they are refused and a harmless text is not, halve them to find the cause."""
        for _ in range(ROUNDS_TO_BLAME):
            try:
                result = self._endpoint.post(texts, deadline=call.deadline)
            except Refused as error:
                refusal = error
            else:
                call.found.update(zip(texts, result.outcomes, strict=True))
                call.tokens.append(result.tokens)
                return
            if isinstance(refusal, OverTheRateLimit) and len(texts) > 1:
                self._batch_tokens = min(self._batch_tokens, sum(map(self._tokens, texts)) // 2)
            self._probe(deadline=call.deadline)
            if len(texts) > 1:
                self._isolate(texts[: len(texts) // 2], call)
                self._isolate(texts[len(texts) // 2 :], call)
                return
            if refusal.is_final:
                break
        call.found[texts[0]] = TextRejected(
            f"The embedder refuses this text, though it takes others ({refusal})."
        )

    def _probe(self, *, deadline: float) -> None:
        try:
            self._endpoint.post([HARMLESS_TEXT], deadline=deadline)
        except Refused as refusal:
            if not refusal.is_final:
                raise EmbedderUnavailable(f"The embedder answered with an error ({refusal}).") from None
            raise EmbedderMisconfigured(
                f"The embedder refuses even one short word ({refusal}). Check the model's name in "
                "RECALLD_EMBEDDER, and leave out ?dimensions= if the model has only one size."
            ) from None
