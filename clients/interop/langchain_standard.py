"""LangChain's own tests of a retriever. `test_interop` runs this where they are installed."""

import pytest
from langchain_tests.integration_tests import RetrieversIntegrationTests

from recalld_client import Recalld
from recalld_client.langchain import RecalldRetriever


@pytest.fixture(scope="module", autouse=True)
def policies():
    with Recalld() as memory:
        ways = ("card", "bank transfer", "voucher", "cheque")
        memory.add_sources({"text": f"Refunds by {way} take {n + 2} days."} for n, way in enumerate(ways))


class TestRetriever(RetrieversIntegrationTests):
    retriever_constructor = RecalldRetriever
    retriever_query_example = "How long do refunds take?"
