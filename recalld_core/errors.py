"""The errors that a caller can correct or wait out.

The API, the screens and the commands show them unchanged.
"""

from collections.abc import Mapping, Sequence
from itertools import islice
from typing import Self

FIELDS_IN_A_SENTENCE = 5


class Problem(Exception):
    status = 400
    code = "invalid"

    def __init__(
        self, detail: str, *, code: str | None = None, errors: Mapping[str, Sequence[str]] | None = None
    ) -> None:
        super().__init__(detail)
        self.code = code or self.code
        self.errors = errors or {}

    @classmethod
    def of_fields(cls, errors: Mapping[str, Sequence[str]], *, code: str | None = None) -> Self:
        named = islice(errors.items(), FIELDS_IN_A_SENTENCE)
        detail = " ".join(f"{field}: {' '.join(causes)}" for field, causes in named)
        if len(errors) > FIELDS_IN_A_SENTENCE:
            detail += f" And {len(errors) - FIELDS_IN_A_SENTENCE} more."
        return cls(detail, code=code, errors=errors)

    @classmethod
    def of_field(cls, field: str, cause: str, *, code: str | None = None) -> Self:
        return cls.of_fields({field: [cause]}, code=code)

    @classmethod
    def of_items(cls, name: str, faults: Mapping[int, "Problem"]) -> "Problem":
        """Combine the problems of a batch's items into one problem, which has the class and code of the
        first.
        """
        first = next(iter(faults.values()))
        errors = {
            f"{name}[{index}].{field}": causes
            for index, fault in faults.items()
            for field, causes in fault.errors.items()
        }
        return type(first).of_fields(errors, code=first.code)


class Invalid(Problem):
    pass


class Unauthorized(Problem):
    status = 401
    code = "not_authenticated"


class Forbidden(Problem):
    status = 403
    code = "forbidden"


class NotFound(Problem):
    status = 404
    code = "not_found"


class Conflict(Problem):
    status = 409
    code = "conflict"


class TooLarge(Problem):
    status = 413
    code = "too_large"


class Unavailable(Problem):
    status = 503
    code = "unavailable"


class TenantLocked(Unavailable):
    code = "tenant_locked"


class TenantCleared(Conflict):
    code = "tenant_cleared"


class TenantDeleted(Unauthorized):
    code = "tenant_deleted"


TENANT_REMOVED = (TenantLocked, TenantCleared, TenantDeleted)
"""`in_tenant` raises one of these when the tenant is being, or has just been, cleared or deleted."""
