"""This app's kinds of job."""

from recall.indexing import backlog, language, parse, reembed
from recall.sources import repair
from recalld_core.jobs import JobKind

PARSE = JobKind(run_slice=parse.run_slice, give_up=parse.give_up, kept=False)
INDEX = JobKind(run_slice=backlog.run_slice, give_up=backlog.give_up, kept=False)
MEND_TURNS = JobKind(run_slice=repair.run_slice, kept=False)
KEYWORDS = JobKind(run_slice=language.rebuild_slice)
REEMBED = JobKind(run_slice=reembed.reembed_slice, give_up=reembed.stop_moving)
DROP_VECTORS = JobKind(run_slice=reembed.drop_vectors, kept=False)
