"""Finding a nearest-neighbour index that has lost rows, by asking it for rows that it should hold."""

from django.db import DatabaseError, OperationalError, transaction

from recall.large.indexes import PREFIX
from recall.large.owner import run
from recalld_core.db.roles import OWNER_ALIAS

SAMPLE = 200
MOST_MISSED = {"hnsw": 0.02, "ivfflat": 0}
"""The share of the sample that a sound index may miss. HNSW can leave a few rows out of reach by chance."""


def examine() -> dict[str, str | None]:
    """Map the name of each finished index to what is wrong with it, or to None if it is sound."""
    found: dict[str, str | None] = {}
    for name, table, method, key, rows in run(f"""
        SELECT relname, indrelid::regclass::text, amname,
            pg_get_expr(indexprs, indrelid), pg_get_expr(indpred, indrelid)
        FROM pg_index JOIN pg_class ON pg_class.oid = indexrelid JOIN pg_am ON pg_am.oid = relam
        WHERE starts_with(relname, '{PREFIX}') AND indisvalid AND amname IN ('hnsw', 'ivfflat')
        ORDER BY relname
    """):
        try:
            asked, missed = _try_a_sample(table=table, key=key, rows=rows)
        except OperationalError:  # a lost connection or a timeout says nothing about the index
            raise
        except DatabaseError as error:
            found[name] = f"Postgres cannot read it ({type(error.__cause__).__name__})"
        else:
            sound = missed <= MOST_MISSED[method] * asked
            found[name] = None if sound else f"it misses {missed} of the {asked} rows that were tried"
    return found


def _try_a_sample(*, table: str, key: str, rows: str) -> tuple[int, int]:
    """Return how many rows were sought by their own sketches, and how many of them were not found."""
    with transaction.atomic(using=OWNER_ALIAS):
        run("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")  # a row that is deleted meanwhile is no miss
        sample = run(f"""
            SELECT ({key})::text
            FROM (SELECT * FROM {table} WHERE {rows} ORDER BY random() LIMIT {SAMPLE}) drawn
        """)
        # With no sorting allowed, only the index can give the order.
        run("""SET LOCAL enable_sort = off; SET LOCAL jit = off;
               SET LOCAL hnsw.ef_search = 300; SET LOCAL hnsw.iterative_scan = relaxed_order;
               SET LOCAL ivfflat.probes = 16""")
        distances = (f"({key}) <~> B'{sketch}'" for (sketch,) in sample)
        nearest = [run(f"SELECT {each} FROM {table} WHERE {rows} ORDER BY 1 LIMIT 1") for each in distances]
    return len(sample), sum(answer != [(0,)] for answer in nearest)
