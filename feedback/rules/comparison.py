"""Decide whether a new run answers replayed recalls clearly worse than the run in force does."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

MIN_LOSS = 0.05
STANDARD_ERRORS = 2.5


@dataclass(frozen=True, kw_only=True)
class Comparison:
    recalls: int
    agreed: int
    """This many recalls agree with their feedback under the run in force."""
    won: int
    lost: int

    @classmethod
    def of(cls, outcomes: Sequence[Sequence[bool]]) -> Self:
        """Count the outcomes.

        Each is a pair that says whether a recall agrees with its feedback before and after.
        """
        return cls(
            recalls=len(outcomes),
            agreed=sum(before for before, _ in outcomes),
            won=sum(after and not before for before, after in outcomes),
            lost=sum(before and not after for before, after in outcomes),
        )

    @property
    def is_clearly_worse(self) -> bool:
        """Return whether the new run loses more recalls than chance or mere change would explain."""
        least = max(MIN_LOSS * self.recalls, STANDARD_ERRORS * math.sqrt(self.lost + self.won))
        return self.lost - self.won > least and not self._fixes_more_than_it_breaks()

    def _fixes_more_than_it_breaks(self) -> bool:
        """Return whether the new run fixes a clearly larger share of failures than it breaks of successes.

        People could only like what the run in force showed them, so if most were content, any change loses
        more recalls than it wins. A blind change, however, alters equal shares of successes and of failures.
        """
        failed = self.recalls - self.agreed
        if not failed:
            return False
        changed = (self.won + self.lost) / self.recalls
        error = math.sqrt(changed * (1 - changed) * (1 / self.agreed + 1 / failed))
        return self.won / failed - self.lost / self.agreed > STANDARD_ERRORS * error
