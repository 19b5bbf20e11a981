"""This app's kinds of job."""

from recall.actions import backlog, postings, switching
from tenants.jobs import JobKind

INDEX = JobKind(run_slice=backlog.run_slice, give_up=backlog.give_up, kept=False)
KEYWORDS = JobKind(run_slice=postings.rebuild_slice)
REEMBED = JobKind(run_slice=switching.run_slice, give_up=switching.stop_moving)
DROP_VECTORS = JobKind(run_slice=switching.drop_vectors, kept=False)
