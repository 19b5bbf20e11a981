"""What the tests of large scopes share. Here a scope is large from a few dozen vectors."""

from itertools import islice, product

from django.test import override_settings

from recall.indexing.ann import indexes, maintenance
from tests.audit.histories import as_database_owner

LARGE_FROM = 20
WHO = ["The customer", "Our supplier", "The landlord", "A courier", "The auditor", "The bank"]
DID = ["disputed", "approved", "postponed", "cancelled", "renewed", "lost", "signed", "returned"]
WHAT = ["the invoice", "a refund", "the lease", "a delivery", "the warranty", "an upgrade", "the deposit"]


def notes(count, **fields):
    """Each is on one of a hundred shelves."""
    return [
        {"text": f"{who} {did} {what}.", "metadata": {"scope_cache": n % 100}, **fields}
        for n, (what, did, who) in enumerate(islice(product(WHAT, DID, WHO), count))
    ]


def keep_up(tenant):
    """One round of each of the worker's threads."""
    with override_settings(LARGE_SCOPE_VECTORS=LARGE_FROM):
        assert not maintenance.update_stats({tenant.id})
        indexes.bring_in_line()


def indexes_of(tenant):
    """Each one's table and method, by its name."""
    rows = as_database_owner(
        """SELECT indexname, tablename, substring(indexdef FROM 'USING (\\w+)') FROM pg_indexes
           WHERE strpos(indexdef, %(tenant)s) > 0""",
        {"tenant": str(tenant.id)},
    )
    return {name: (table, method) for name, table, method in rows}


def default_method():
    return "hnsw" if indexes.hnsw_is_sound() else "ivfflat"


def scores(api, query, **fields):
    """Not the texts: notes as alike as these can tie."""
    results = api.recall(query, **{"threshold": -1, "top_k": 10, "learn": False, **fields})["results"]
    return [round(result["score"], 3) for result in results]


def exact_scores(api, query, **fields):
    """Nothing is archived, and a recall that would include it is never served by an index."""
    return scores(api, query, include_archived=True, **fields)
