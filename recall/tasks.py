"""This app's kinds of job."""

from recall.actions import backlog, mending, parsing, postings, switching
from recalld_core.jobs import JobKind

PARSE = JobKind(run_slice=parsing.run_slice, give_up=parsing.give_up, kept=False)
INDEX = JobKind(run_slice=backlog.run_slice, give_up=backlog.give_up, kept=False)
MEND_TURNS = JobKind(run_slice=mending.run_slice, kept=False)
KEYWORDS = JobKind(run_slice=postings.rebuild_slice)
REEMBED = JobKind(run_slice=switching.run_slice, give_up=switching.stop_moving)
DROP_VECTORS = JobKind(run_slice=switching.drop_vectors, kept=False)
