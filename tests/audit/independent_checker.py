"""A checker of the ledger that follows docs/ledger.md, rule by rule, and imports nothing of the service."""

import hashlib
import json
from datetime import UTC, datetime
from uuid import UUID

import rfc8785

ENTRY = "format sequence at action actor details previous"
VERSION = """id salt source_id number actor accepted_at collection external_id sha256 title origin metadata
    occurred_at expires_at turn role speaker indexed outline"""
RECEIPT = """id salt at actor purpose exchange_id query request learn embedder run_id policy empty_reason
    degraded renderer"""
HIT = "rank chunk_id version_id source_id similarity score parts basis"
ERASURE = "id subject subject_hash status actor requested_at erased_at counts survives"
ITEM = """id review_id position chunk_id usage bad unverified_days reasons in_original closest verdict note
    judged_by judged_at blocked_version"""
VERDICTS = ("review.judged", "review.undone")
ENDINGS = ("version.published", "version.retired", "source.withdrawn", "source.blocked")
JSONB = 3802


def plain(value):
    if isinstance(value, UUID):
        return str(value)
    if isinstance(value, datetime):
        return value.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return [plain(item) for item in value]
    return str(value) if isinstance(value, int) and abs(value) >= 2**53 else value


def digest(fields):
    try:
        return hashlib.sha256(rfc8785.dumps(fields)).hexdigest()
    except rfc8785.CanonicalizationError:
        return None


def pick(row, names):
    return {name: row[name] for name in names.split()}


class Tables:
    def __init__(self, cursor, tenant_id):
        self.cursor, self.tenant_id, self.read = cursor, tenant_id, {}

    def rows(self, table, **equal):
        if table not in self.read:
            self.cursor.execute(f"SELECT * FROM {table} WHERE tenant_id = %s", [self.tenant_id])
            self.read[table] = [
                {
                    column.name: plain(json.loads(value) if value and column.type_code == JSONB else value)
                    for column, value in zip(self.cursor.description, row, strict=True)
                }
                for row in self.cursor.fetchall()
            ]
        return [row for row in self.read[table] if equal.items() <= row.items()]

    def row(self, table, row_id):
        return next(iter(self.rows(table, id=row_id)), None)

    def callers_id(self, table, row_id):
        return row_id and self.row(table, row_id)["external_id"]


def first_bad_entry(cursor, tenant_id, checkpoint=None):
    tables = Tables(cursor, tenant_id)
    entries = sorted(tables.rows("tenants_ledgerentry"), key=lambda entry: entry["sequence"])
    if broken := break_in_the_chain(entries, tables.rows("tenants_ledgerhead")[0], checkpoint):
        return broken
    for n, entry in enumerate(entries, start=1):
        if not holds(entry, earlier=entries[: n - 1], later=entries[n:], tables=tables):
            return n
    return None if all_accounted_for(entries, tables) else len(entries) + 1


def break_in_the_chain(entries, head, checkpoint):
    before = {"hash": "0" * 64, "at": ""}
    for n, entry in enumerate(entries, start=1):
        linked = (entry["sequence"], entry["format"], entry["previous"]) == (n, 1, before["hash"])
        if not linked or entry["hash"] != digest(pick(entry, ENTRY)) or entry["at"] < before["at"]:
            return n
        if checkpoint and checkpoint["sequence"] == n and checkpoint["hash"] != entry["hash"]:
            return n
        before = entry
    if not entries or max(head["sequence"], checkpoint["sequence"] if checkpoint else 0) > len(entries):
        return len(entries) + 1
    return None if head["hash"] == before["hash"] else len(entries)


def having(entries, *actions, **details):
    return [e for e in entries if e["action"] in actions and details.items() <= e["details"].items()]


def holds(entry, *, earlier, later, tables):
    action, details, at = entry["action"], entry["details"], entry["at"]
    cleared = having(later, "tenant.cleared")
    source_gone = cleared or having(later, "source.erased", source=details.get("source"))
    erased = {
        row_id
        for each in having(later, "versions.erased")
        for row_id in (*each["details"]["versions"], *each["details"]["passages"])
    }
    if action.startswith("review."):
        return cleared or review_holds(entry, later=later, tables=tables)
    if action in ENDINGS:
        for last in having(earlier, *ENDINGS, source=details["source"])[-1:]:
            ended = last["action"] == "version.published" and tables.row(
                "recall_version", last["details"]["version"]
            )
            if ended and ended["valid_until"] != at:
                return False
    match action:
        case (
            "version.accepted" | "version.read" | "version.redacted" | "version.merged" | "version.published"
        ):
            if not (version := tables.row("recall_version", details["version"])):
                return source_gone or details["version"] in erased
            if action != "version.published":
                read_later = having(later, "version.read", version=version["id"])
                redacted = having(later, "version.redacted", "version.merged", version=version["id"])
                found = redacted[0]["details"]["before"] if redacted else version_digest(version, tables)
                return read_later or found == details["digest"]
            open_ended = not having(later, *ENDINGS, source=details["source"])
            valid = version["valid_from"] == at and not (open_ended and version["valid_until"])
            return valid and chunks_digest(version, tables) == details["chunks"]
        case "passages.archived" | "passages.restored":
            edge = {"since" if action == "passages.archived" else "until": at}
            return source_gone or all(
                p in erased or tables.rows("recall_archiveperiod", passage_id=p, **edge)
                for p in details["passages"]
            )
        case "receipts.sealed" | "receipts.merged":
            deletions = having(later, "receipts.erased", "receipts.expired")
            deleted = {receipt_id for each in deletions for receipt_id in each["details"]["receipts"]}
            return all(
                digest_before_merges(receipt, later, tables) == sealed
                and (action == "receipts.merged" or receipt["sealed_in"] == entry["sequence"])
                if (receipt := tables.row("recall_receipt", receipt_id))
                else cleared or receipt_id in deleted
                for receipt_id, sealed in details["receipts"].items()
            )
        case "erasure.done":
            erasure = tables.row("audit_erasure", details["erasure"])
            return digest(pick(erasure, ERASURE)) == details["digest"] if erasure else cleared
        case "source.erased":
            return not tables.row("recall_source", details["source"])
        case "versions.erased":
            return not any(tables.row("recall_version", version_id) for version_id in details["versions"])
        case "receipts.erased" | "receipts.expired":
            return not any(tables.row("recall_receipt", receipt_id) for receipt_id in details["receipts"])
    return True


def review_holds(entry, *, later, tables):
    action, details = entry["action"], entry["details"]
    if not (review := tables.row("audit_review", details["review"])):
        return action != "review.opened"
    items = tables.rows("audit_reviewitem", review_id=review["id"])
    signature = (review["signed_off_by"], review["signed_off_at"])

    def last_judged_here(items):
        return [i for i in items if not having(later, *VERDICTS, review=review["id"], chunk=i["chunk_id"])]

    if action == "review.opened":
        sampled = {
            (n, chunk) for n, chunk in enumerate(details["chunks"]) if tables.row("recall_chunk", chunk)
        }
        return (
            review["opened_by"] == entry["actor"]
            and {(item["position"], item["chunk_id"]) for item in items} == sampled
            and not any(item["verdict"] or item["judged_by"] for item in last_judged_here(items))
            and (having(later, "review.signed_off", review=review["id"]) or signature == ("", None))
        )
    if action in VERDICTS:
        given = (details["verdict"], entry["actor"]) if action == "review.judged" else ("", "")
        judged = last_judged_here([item for item in items if item["chunk_id"] == details["chunk"]])
        return all((item["verdict"], item["judged_by"]) == given for item in judged)
    return signature == (entry["actor"], entry["at"]) and (
        "items" not in details or all(details["items"].get(i["id"]) == item_digest(i, tables) for i in items)
    )


def item_digest(item, tables):
    version = tables.row("recall_version", tables.row("recall_chunk", item["chunk_id"])["version_id"])
    return digest(pick(item, ITEM) | pick(version, "salt"))


def version_digest(version, tables):
    cited = {row["receipt_id"] for row in tables.rows("recall_citation", version_id=version["id"])}
    if cited != set((version["turn"] or {}).get("recall_ids") or []):
        return None
    scope = tables.row("recall_scope", version["scope_id"])
    return digest(
        pick(version, VERSION)
        | pick(tables.row("recall_source", version["source_id"]), "kind session_id position")
        | {
            "text": hashlib.sha256(version["text"].encode()).hexdigest(),
            "audience": scope["audience"] or None,
            "user_id": tables.callers_id("recall_enduser", scope["user_id"]),
            "case_id": tables.callers_id("recall_case", scope["case_id"]),
        }
    )


def chunks_digest(version, tables):
    chunks = sorted(
        tables.rows("recall_chunk", version_id=version["id"]), key=lambda c: (c["start"], c["end"])
    )
    for chunk in chunks:
        copied = pick(version, "source_id scope_id speaker") | {
            "text": version["text"][chunk["start"] : chunk["end"]]
        }
        if not tables.rows("recall_passage", id=chunk["passage_id"], **copied):
            return None
    listed = [pick(chunk, "id passage_id start end page heading") for chunk in chunks]
    return digest({"salt": version["salt"], "chunks": listed})


def digest_before_merges(receipt, later, tables):
    for merge in having(later, "receipts.merged"):
        if receipt["id"] in merge["details"]["before"]:
            return merge["details"]["before"][receipt["id"]]
    return receipt_digest(receipt, tables)


def receipt_digest(receipt, tables):
    hits = sorted(tables.rows("recall_hit", receipt_id=receipt["id"]), key=lambda hit: hit["rank"])
    parties = {"user_id": "recall_enduser", "case_id": "recall_case", "session_id": "recall_session"}
    return digest(
        pick(receipt, RECEIPT)
        | {key: tables.callers_id(table, receipt[key]) for key, table in parties.items()}
        | {"hits": [pick(hit, HIT) for hit in hits]}
    )


def all_accounted_for(entries, tables):
    for version in tables.rows("recall_version"):
        needed = ["version.accepted", *(["version.published"] if version["valid_from"] else [])]
        if not all(having(entries, action, version=version["id"]) for action in needed):
            return False
    for period in tables.rows("recall_archiveperiod"):
        for edge, action in (("since", "passages.archived"), ("until", "passages.restored")):
            times = [
                e["at"] for e in having(entries, action) if period["passage_id"] in e["details"]["passages"]
            ]
            if period[edge] and period[edge] not in times:
                return False
    if not all(having(entries, "review.opened", review=each["id"]) for each in tables.rows("audit_review")):
        return False
    sealed = {each for entry in having(entries, "receipts.sealed") for each in entry["details"]["receipts"]}
    return all(r["id"] in sealed for r in tables.rows("recall_receipt") if r["sealed_in"]) and all(
        having(entries, "erasure.done", erasure=e["id"]) for e in tables.rows("audit_erasure", status="done")
    )
