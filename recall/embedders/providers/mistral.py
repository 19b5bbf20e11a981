"""The `mistral/` provider calls Mistral's API, which is like OpenAI's but stricter and with lower limits."""

from recall.embedders.base import Embedder, Model
from recall.embedders.endpoint import Dialect, Endpoint, ProviderAddress
from recall.embedders.hosted import HostedEmbedder, Limits
from recall.embedders.names import EmbedderName
from recall.embedders.providers.compatible import size_field
from recall.embedders.tokens import EstimatingTokenizer

ADDRESS = ProviderAddress(
    url_setting="MISTRAL_BASE_URL", key_setting="MISTRAL_API_KEY", default_url="https://api.mistral.ai/v1"
)
# Users report a cap of 16,384 tokens a request. We can only estimate Mistral's token counts.
LIMITS = Limits(texts=128, tokens=12_000)
# We have not measured these values. Unrelated texts are reported to score 0.6 and more.
MODELS = {"mistral-embed": Model(dimensions=1024, window=2048, floor=0.6, knee=0.8)}


def load(name: EmbedderName) -> Embedder:
    model = name.applied_to(MODELS.get(name.model, Model(window=2048)))
    dialect = Dialect(extra_fields=size_field(name, "output_dimension"))
    endpoint = Endpoint(ADDRESS, model=name.model, dialect=dialect, dimensions=model.dimensions)
    return HostedEmbedder(
        str(name), model=model, tokenizer=EstimatingTokenizer(), endpoint=endpoint, limits=LIMITS
    )
