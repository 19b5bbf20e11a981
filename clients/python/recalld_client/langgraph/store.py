"""Keep the items of a LangGraph store in recalld, each as a document."""

import hashlib
import json
import logging
import operator
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any

from langchain_core.runnables.config import run_in_executor
from langgraph.store.base import (
    BaseStore,
    GetOp,
    Item,
    ListNamespacesOp,
    MatchCondition,
    Op,
    PutOp,
    SearchItem,
    SearchOp,
    get_text_at_path,
)

from recalld_client import shapes
from recalld_client.client import Recalld
from recalld_client.conversation import in_use
from recalld_client.exchanges import QUERY_CHARS

USER = "{user_id}"
LONG_AGO = "2000-01-01T00:00:00Z"
# These two keep a recall within the server's default limits.
ITEMS_OF_A_RECALL = 1_000
MOST_RESULTS = 100
ORDERINGS = {"$gt": operator.gt, "$gte": operator.ge, "$lt": operator.lt, "$lte": operator.le}

Namespace = tuple[str, ...]

logger = logging.getLogger("recalld_client")


class RecalldStore(BaseStore):
    """This store's items belong to the user whom their namespace names, and are recalled for that user.

    Every item is also in a case of the store's own. That lets a key list the items of all users, and keeps
    an item that has no user from being shared with everyone.
    """

    def __init__(
        self,
        memory: Recalld,
        *,
        user_namespaces: Iterable[Sequence[str]] = (("memories", USER),),
        name: str = "langgraph",
    ) -> None:
        """
        Args:
            user_namespaces: The starts of the namespaces that belong to a user. `{user_id}` stands for the
                user, and `*` for any label. The first that fits decides.
            name: The name of the store's collection. Its case is `store:` and this name.
        """
        if not isinstance(memory, Recalld):
            raise TypeError("RecalldStore needs a Recalld. Its async methods run that client in a thread.")
        self._patterns = [tuple(pattern) for pattern in user_namespaces]
        if any(pattern.count(USER) != 1 for pattern in self._patterns):
            raise ValueError(f'Each of user_namespaces needs {USER} once, as in [("memories", "{USER}")].')
        self._memory, self._name = memory, name
        self._place: dict[str, Any] = {"collection": name, "case_id": f"store:{name}"}

    def batch(self, ops: Iterable[Op]) -> list[Any]:
        """Run the operations. As in LangGraph's own stores, the reads see none of the batch's writes."""
        ops = list(ops)
        results = [None if isinstance(op, PutOp) else self._read(op) for op in ops]
        for op in {(op.namespace, op.key): op for op in ops if isinstance(op, PutOp)}.values():
            self._put(op)
        return results

    async def abatch(self, ops: Iterable[Op]) -> list[Any]:
        return await run_in_executor(None, self.batch, list(ops))

    def _read(self, op: Op) -> Any:
        if isinstance(op, GetOp):
            found = self._sources(external_id=_id_of(op.namespace, op.key))
            return Item(**_fields(found[-1])) if found else None
        if isinstance(op, SearchOp):
            return self._search(op)
        if isinstance(op, ListNamespacesOp):
            namespaces = {
                namespace[: op.max_depth]
                for namespace in map(_namespace, self._sources())
                if all(_fits(namespace, condition) for condition in op.match_conditions or ())
            }
            return sorted(namespaces)[op.offset : op.offset + op.limit]
        raise ValueError(f"A store has no operation {type(op).__name__}.")

    def _put(self, op: PutOp) -> None:
        item_id, owner = _id_of(op.namespace, op.key), self._owner(op.namespace)
        if op.value is None:
            for source in self._sources(external_id=item_id):
                self._memory.withdraw_source(source["id"])
            return
        value = dict(op.value)
        text = json.dumps(value, ensure_ascii=False)
        metadata = {"item": item_id, "namespace": op.namespace, "key": op.key}
        searched = "\n".join(it for path in op.index or () for it in get_text_at_path(value, path)).strip()
        if searched:
            text, metadata["value"] = searched, text
        written = self._memory.add_source(
            text,
            external_id=item_id,
            title="/".join((*op.namespace, op.key))[:200],
            metadata=metadata,
            pinned=True,
            # A source that has expired can be read, but is never recalled.
            expires_at=None if op.index is None or searched else LONG_AGO,
            **self._place,
            **owner,
        )
        if written["state"] == "blocked":
            logger.warning("Source %s keeps out a value that a member withdrew or corrected.", written["id"])

    def _search(self, op: SearchOp) -> list[SearchItem]:
        prefix, owner = tuple(op.namespace_prefix), self._owner(op.namespace_prefix)
        found = [
            (source["id"], _fields(source))
            for source in self._sources(**owner)
            if _namespace(source)[: len(prefix)] == prefix
        ]
        wanted = (op.filter or {}).items()
        found = [it for it in found if all(_matches(it[1]["value"].get(name), to) for name, to in wanted)]
        ids = [_id_of(fields["namespace"], fields["key"]) for _, fields in found]
        scores = self._scores(op.query, ids, owner) if op.query and op.query.strip() else {}
        found.sort(key=lambda it: -scores.get(it[0], -2))
        return [SearchItem(**it, score=scores.get(id)) for id, it in found[op.offset : op.offset + op.limit]]

    def _scores(self, query: str, item_ids: Sequence[str], owner: Mapping[str, Any]) -> dict[str, float]:
        """Return the similarity of the nearest items, by the ids of their sources."""
        scores: dict[str, float] = {}
        for start in range(0, len(item_ids), ITEMS_OF_A_RECALL):
            answer = self._memory.recall(
                query.strip()[-QUERY_CHARS:],
                case_id=self._place["case_id"],
                scope="own",
                collections=[self._name],
                filters={"item": {"in": item_ids[start : start + ITEMS_OF_A_RECALL]}},
                top_k=MOST_RESULTS,
                threshold=-1,
                learn=False,
                **owner,
            )
            for result in answer["results"]:
                if (similarity := result["similarity"]) is not None:
                    scores[result["source_id"]] = max(similarity, scores.get(result["source_id"], -1))
        return scores

    def _sources(self, **where: Any) -> list[shapes.Source]:
        listed = self._memory.list_sources(**self._place, **where, limit=1000)
        return [source for source in in_use(listed) if "item" in source["metadata"]]

    def _owner(self, namespace: Sequence[str]) -> dict[str, Any]:
        for pattern in self._patterns:
            pairs = list(zip(pattern, namespace, strict=False))
            if len(pairs) == len(pattern) and all(wanted in (label, USER, "*") for wanted, label in pairs):
                return {"user_id": namespace[pattern.index(USER)]}
        return {}


def _id_of(namespace: Sequence[str], key: str) -> str:
    return hashlib.sha256(json.dumps([*namespace, key]).encode()).hexdigest()[:32]


def _namespace(source: shapes.Source) -> Namespace:
    return tuple(source["metadata"]["namespace"])


def _fields(source: shapes.Source) -> dict[str, Any]:
    try:
        value = json.loads(source["metadata"].get("value", source["text"]))
    except ValueError:
        value = None
    return {
        "namespace": _namespace(source),
        "key": source["metadata"]["key"],
        # An operator may have corrected the text into something that is not JSON.
        "value": value if isinstance(value, dict) else {"text": source["text"]},
        "created_at": datetime.fromisoformat(source["created_at"]),
        "updated_at": datetime.fromisoformat(source["updated_at"]),
    }


def _fits(namespace: Namespace, condition: MatchCondition) -> bool:
    step = 1 if condition.match_type == "prefix" else -1
    pairs = list(zip(condition.path[::step], namespace[::step], strict=False))
    return len(pairs) == len(condition.path) and all(wanted in (label, "*") for wanted, label in pairs)


def _matches(value: Any, wanted: Any) -> bool:
    if isinstance(wanted, dict):
        if any(name.startswith("$") for name in wanted):
            return all(_compares(value, name, other) for name, other in wanted.items())
        return isinstance(value, dict) and all(_matches(value.get(name), it) for name, it in wanted.items())
    if isinstance(wanted, list | tuple):
        return isinstance(value, list) and len(value) == len(wanted) and all(map(_matches, value, wanted))
    return bool(value == wanted)


def _compares(value: Any, name: str, other: Any) -> bool:
    if name in ("$eq", "$ne"):
        return bool(value == other) == (name == "$eq")
    if name not in ORDERINGS:
        raise ValueError(f"A filter has no operator {name}.")
    try:
        return bool(ORDERINGS[name](float(value), float(other)))
    except (TypeError, ValueError):
        return isinstance(value, str) and isinstance(other, str) and bool(ORDERINGS[name](value, other))
