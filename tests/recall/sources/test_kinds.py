"""A kind of source is a row in the table of kinds."""

from dataclasses import replace

import pytest

from recall.models.sources import KINDS
from recall.sources.drafts import Draft
from recall.sources.write import write
from recalld_core.errors import Conflict, Invalid
from tenants.roles import Actor


def test_a_third_kind_is_written_and_recalled_by_its_own_rules(app, monkeypatch):
    monkeypatch.setitem(KINDS, "memo", replace(KINDS["document"], needs_owner=True))
    actor, memo = Actor.system(app.tenant), Draft(kind="memo", text="Ana lives in Lyon.", external_id="city")

    with pytest.raises(Invalid, match="A memo needs a user_id"):
        write(actor=actor, drafts=[memo])
    write(actor=actor, drafts=[replace(memo, user_id="ana")])
    with pytest.raises(Conflict, match="A memo has this id"):
        write(actor=actor, drafts=[replace(memo, user_id="ana", kind="document")])

    [result] = app.recall("Where does Ana live?", user_id="ana")["results"]
    assert (result["kind"], result["text"]) == ("memo", "Ana lives in Lyon.")
