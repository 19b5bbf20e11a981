"""Filling a folder, and what its upkeep costs."""

from benchmarks.large.corpus import Bench
from benchmarks.large.loading import load, without_indexes
from benchmarks.speed.timing import report, seconds
from recall.indexing.ann import indexes, maintenance
from recall.indexing.ann.owner import run
from tenants.tenants import create_tenant

SMALL_CHUNKS, CROWD_CHUNKS = 1_000, 20
SHARED_BUFFERS = "9GB"


def fill(bench: Bench, *, chunks: int, tenants: int) -> None:
    corpus = bench.corpus()
    run(f"ALTER SYSTEM SET shared_buffers = '{SHARED_BUFFERS}'")
    with without_indexes():
        if chunks:
            load(create_tenant(name="large"), corpus, corpus.pairs(chunks))
        load(create_tenant(name="small"), corpus, corpus.pairs(SMALL_CHUNKS, seed=1))
        crowd = corpus.pairs(tenants * CROWD_CHUNKS, seed=2).reshape(tenants, CROWD_CHUNKS, 2)
        for number, pairs in enumerate(crowd):
            load(create_tenant(name=f"crowd-{number}"), corpus, pairs)


def keep_up() -> None:
    report("Counting and labelling", f"{seconds(maintenance.Maintainer().make_round):.0f} s")
    report("Building the index", f"{seconds(indexes.bring_in_line):.0f} s")
    run("VACUUM ANALYZE recall_label, recall_commonterm")
    for name, size in run("""
        SELECT relname, pg_table_size(oid) FROM pg_class
        WHERE relnamespace = 'public'::regnamespace AND pg_table_size(oid) > 1e6
        ORDER BY relname
    """):
        report(name, f"{size / 1e6:,.0f} MB")
