"""Use recalld as a LangChain retriever. This module needs the `langchain` extra."""

from collections.abc import Mapping, Sequence
from typing import Any

from langchain_core.callbacks import CallbackManagerForRetrieverRun
from langchain_core.documents import Document
from langchain_core.retrievers import BaseRetriever
from langchain_core.runnables.config import run_in_executor
from pydantic import ConfigDict, Field

from recalld_client.client import Recalld


class RecalldRetriever(BaseRetriever):
    """This retriever returns a recall's results, then the user's profile, and then the further quotes.

    A document's metadata has the entry's other fields, the `recall_id`, and the `part` that it came from.
    """

    model_config = ConfigDict(extra="forbid")  # A mistyped `user_id` must not pass unnoticed.

    client: Recalld = Field(default_factory=Recalld, exclude=True)
    k: int | None = None
    """This is the number of results, which the profile and quotes follow. The default is the tenant's."""
    user_id: str | int | None = None
    case_id: str | int | None = None
    options: dict[str, Any] = Field(default_factory=dict)
    """Each recall gets these options, such as `collections` or `threshold`.

    Keywords of `invoke` override them.
    """

    def _get_relevant_documents(
        self, query: str, *, run_manager: CallbackManagerForRetrieverRun, k: int | None = None, **options: Any
    ) -> list[Document]:
        options.pop("verbose", None)  # This option is LangChain's own.
        bound: dict[str, Any] = {
            "top_k": self.k if k is None else k,
            "user_id": self.user_id,
            "case_id": self.case_id,
        }
        answer = self.client.recall(query, **bound | self.options | options)
        listed: dict[str, Sequence[Mapping[str, Any]]] = {
            "results": answer["results"],
            "profile": answer["profile"],
            "quotes": answer["quotes"],
        }
        return [
            Document(
                id=entry.get("chunk_id") or entry["fact_id"],
                page_content=entry["text"],
                metadata={name: value for name, value in entry.items() if name != "text"}
                | {"recall_id": answer["recall_id"], "part": part},
            )
            for part, entries in listed.items()
            for entry in entries
        ]

    async def _aget_relevant_documents(
        self, query: str, *, run_manager: Any, **options: Any
    ) -> list[Document]:
        """Run the retrieval in a thread. LangChain's default does the same, but drops the keywords."""
        return await run_in_executor(
            None, self._get_relevant_documents, query, run_manager=run_manager.get_sync(), **options
        )
