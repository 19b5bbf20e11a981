"""Give a source the one word by which the screens show it, filter it and report a write to it.

The API has a `state` for the source and a `status` for its version, and tells `blocked` from `withdrawn`.
"""

from django.contrib import messages
from django.db.models import Q
from django.http import HttpRequest

from recall.models import Source, Version
from recall.sources.write import Written

_State, _Status = Source.State, Version.Status
_OUT_OF_USE = Q(source__state__in=Source.OUT_OF_USE)

STANDINGS: dict[str, Q] = {
    _State.ACTIVE: Q(source__state=_State.ACTIVE, status=_Status.READY),
    _Status.PENDING: Q(status=_Status.PENDING) & ~_OUT_OF_USE,
    _Status.FAILED: Q(status=_Status.FAILED) & ~_OUT_OF_USE,
    _State.ARCHIVED: Q(source__state=_State.ARCHIVED, status=_Status.READY),
    _State.WITHDRAWN: _OUT_OF_USE,
}
"""Each condition selects the latest versions for which `standing_of` returns that word."""


def state_name(state: str) -> str:
    return _State.WITHDRAWN if state == _State.BLOCKED else state


def standing_of(latest: Version) -> str:
    if latest.source.state in Source.OUT_OF_USE or latest.status == _Status.READY:
        return state_name(latest.source.state)
    return latest.status


def announce(request: HttpRequest, written: Written) -> None:
    """Say how a write ended. The source's page, which comes next, gives the cause and the remedy."""
    if written.state in Source.OUT_OF_USE:
        messages.error(request, "Nothing changed: this text was withdrawn. Press Restore to bring it back.")
    elif written.status == _Status.FAILED:
        messages.error(request, f"Version {written.version} failed.")
    elif written.status == _Status.PENDING:
        messages.info(request, f"Version {written.version} is pending.")
    elif written.changed:
        messages.success(request, f"Stored as version {written.version}.")
    else:
        messages.success(request, "Nothing changed: it was stored already.")
