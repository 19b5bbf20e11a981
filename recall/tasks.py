"""Register this app's kinds of job, and the check of a new tenant's embedder."""

from recall.embedders import resolve_embedder_id
from recall.indexing import backlog, language, parse, reembed
from recall.profile import backfill
from recall.sources import repair
from recalld_core import jobs
from recalld_core.jobs import JobKind
from tenants.tenants import hooks

hooks.resolve_embedder = resolve_embedder_id

jobs.register(
    JobKind(name="parse", run_slice=parse.run_slice, give_up=parse.give_up, kept=False),
    JobKind(name="index", run_slice=backlog.run_slice, give_up=backlog.give_up, kept=False),
    JobKind(name="mend_turns", run_slice=repair.run_slice, kept=False),
    JobKind(name="notice_facts", run_slice=backfill.run_slice, kept=False),
    JobKind(name="keywords", run_slice=language.rebuild_slice),
    JobKind(
        name="reembed",
        run_slice=reembed.reembed_slice,
        give_up=reembed.stop_moving,
        request=reembed.start_reembedding,
    ),
    JobKind(name="drop_vectors", run_slice=reembed.drop_vectors, kept=False),
)
