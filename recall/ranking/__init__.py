"""Score and order the candidates that search found. `docs/ranking.md` works through an example."""

from recall.ranking.candidates import Candidate, Rules, Step, Turn
from recall.ranking.query import QueryAnalysis, read
from recall.ranking.scoring import Score, score
from recall.ranking.selection import Miss, Selection, select

__all__ = [
    "Candidate",
    "Miss",
    "QueryAnalysis",
    "Rules",
    "Score",
    "Selection",
    "Step",
    "Turn",
    "read",
    "score",
    "select",
]
