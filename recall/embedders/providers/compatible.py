"""The `compatible/` provider calls any server with OpenAI's `/embeddings` route, such as Ollama or vLLM."""

from recall.embedders.base import Embedder, Model
from recall.embedders.endpoint import Dialect, Endpoint, ProviderAddress
from recall.embedders.hosted import HostedEmbedder, Limits
from recall.embedders.names import EmbedderName
from recall.embedders.tokens import EstimatingTokenizer

ADDRESS = ProviderAddress(url_setting="RECALLD_EMBEDDER_URL", key_setting="RECALLD_EMBEDDER_KEY")
LIMITS = Limits(texts=32, tokens=8_000)
# Some servers silently drop what their model cannot read, so assume the smallest model in common use.
UNKNOWN_MODEL = Model(window=256)


def load(name: EmbedderName, *, address: ProviderAddress = ADDRESS) -> Embedder:
    model = name.applied_to(UNKNOWN_MODEL)
    dialect = Dialect(extra_fields=size_field(name, "dimensions"))
    endpoint = Endpoint(address, model=name.model, dialect=dialect, dimensions=model.dimensions)
    return HostedEmbedder(
        str(name), model=model, tokenizer=EstimatingTokenizer(), endpoint=endpoint, limits=LIMITS
    )


def size_field(name: EmbedderName, field: str) -> dict[str, object]:
    """Return the field that sets the dimensions, if the id asks for it. vLLM refuses it even at full size."""
    return {field: name.options["dimensions"]} if "dimensions" in name.options else {}
