"""The `openai/` provider calls OpenAI, or the server at `OPENAI_BASE_URL`."""

from recall.embedders.base import Embedder, Model
from recall.embedders.endpoint import Dialect, Endpoint, ProviderAddress
from recall.embedders.hosted import HostedEmbedder, Limits
from recall.embedders.names import EmbedderName
from recall.embedders.providers import compatible
from recall.embedders.vocabulary import openai_tokenizer

ADDRESS = ProviderAddress(
    url_setting="OPENAI_BASE_URL", key_setting="OPENAI_API_KEY", default_url="https://api.openai.com/v1"
)
# OpenAI takes 2,048 texts and 300,000 tokens. Smaller requests run side by side, and a failure costs less.
LIMITS = Limits(texts=128, tokens=16_000)
# These models read 8,192 tokens, which is four times the window and leaves room for an estimated count. We
# have not measured the floors and knees. They are low guesses from users' reports.
MODELS = {
    "text-embedding-3-small": Model(dimensions=1536, window=2048, floor=0.2, knee=0.45),
    "text-embedding-3-large": Model(dimensions=3072, window=2048, floor=0.2, knee=0.45),
    "text-embedding-ada-002": Model(dimensions=1536, window=2048, floor=0.7, knee=0.85),
}


def load(name: EmbedderName) -> Embedder:
    if name.model not in MODELS:
        return compatible.load(name, address=ADDRESS)
    model = name.applied_to(MODELS[name.model])
    dialect = Dialect(encoding="base64", extra_fields=compatible.size_field(name, "dimensions"))
    endpoint = Endpoint(ADDRESS, model=name.model, dialect=dialect, dimensions=model.dimensions)
    # A site that uses another address may be unable, or unwilling, to reach the vocabulary's host.
    tokenizer = openai_tokenizer(may_download=ADDRESS.url == ADDRESS.default_url)
    return HostedEmbedder(str(name), model=model, tokenizer=tokenizer, endpoint=endpoint, limits=LIMITS)
