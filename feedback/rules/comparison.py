"""Whether a run answers replayed recalls clearly worse than the run in force."""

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
    """With their signals, under the run in force."""
    won: int
    lost: int

    @classmethod
    def of(cls, outcomes: Sequence[Sequence[bool]]) -> Self:
        """Each says whether a recall agrees before, and after."""
        return cls(
            recalls=len(outcomes),
            agreed=sum(before for before, _ in outcomes),
            won=sum(after and not before for before, after in outcomes),
            lost=sum(before and not after for before, after in outcomes),
        )

    @property
    def is_clearly_worse(self) -> bool:
        """It loses a share of the replays on balance, and more than chance or change alone would explain."""
        least = max(MIN_LOSS * self.recalls, STANDARD_ERRORS * math.sqrt(self.lost + self.won))
        return self.lost - self.won > least and not self._fixes_more_than_it_breaks()

    def _fixes_more_than_it_breaks(self) -> bool:
        """People could only like what the run in force showed them, so where most were content, any change
        loses more than it wins. Blind change alters the same share of successes and of failures, though.
        """
        failed = self.recalls - self.agreed
        if not failed:
            return False
        changed = (self.won + self.lost) / self.recalls
        error = math.sqrt(changed * (1 - changed) * (1 / self.agreed + 1 / failed))
        return self.won / failed - self.lost / self.agreed > STANDARD_ERRORS * error
