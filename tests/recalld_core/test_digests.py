import hashlib
from datetime import UTC

import rfc8785
from hypothesis import example, given
from hypothesis import strategies as st

from recalld_core.digests import as_json, digest

PLAIN = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(),
    st.floats(allow_nan=False, allow_infinity=False),
    st.text(),
    st.uuids(),
    st.datetimes(timezones=st.just(UTC)),
)
KEYS = st.text() | st.text("aB_1")
VALUES = st.recursive(PLAIN, lambda inner: st.lists(inner) | st.dictionaries(KEYS, inner), max_leaves=12)


@given(VALUES)
@example([0.0, -0.0, 1.0, 1e-4, 9.9e-5, 1e-7, 2**52 - 0.5, 2**53 - 1, 2**53, 1e21, 1e300, (True, 1)])
@example({"\uffff": 1, "\U0001f600": 2, "text": '"\\/\b\f\n\r\t\x00\x1f\x7f\u2028'})
def test_a_digest_is_the_one_that_the_rfc_8785_library_gives(value):
    fields = {"value": value}
    assert digest(fields) == hashlib.sha256(rfc8785.dumps(as_json(fields))).hexdigest()
