"""The limits on what a caller may send. Each is set by `RECALLD_MAX_` followed by its name in capitals."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Limits:
    body_bytes: int = 10 * 1024 * 1024
    file_bytes: int = 50 * 1024 * 1024
    text_chars: int = 5_000_000
    query_chars: int = 8_000
    batch_items: int = 1_000
    metadata_bytes: int = 16 * 1024
    metadata_depth: int = 8
    turn_values: int = 100_000
    """The number of JSON values in one turn.

    A value costs far more to check and store than its size suggests.
    """
    id_chars: int = 256
    filter_conditions: int = 64
    filter_bytes: int = 64 * 1024
    """The size of a filter. It is limited because the operands are compared with every source's metadata."""
    top_k: int = 100
    requests_per_minute: int = 30_000
    token_requests_per_minute: int = 120
    """This limit is lower than a key's, because a user token is in a stranger's hands."""
    tenant_bytes: int = 0
    """The bytes that each tenant may store. 0 means no limit."""
    inline_chars: int = 100_000
    """A write with more new text than this is queued, and answers `pending`."""
    inline_file_bytes: int = 2 * 1024 * 1024
    """A larger file is parsed by the worker, and answers `pending`."""
    fetch_bytes: int = 20 * 1024 * 1024
    """The size of an answer to one of the service's own requests, after decompression."""
    fetch_seconds: int = 20
    feed_pages: int = 10_000
    parse_seconds: int = 25
    parse_memory_bytes: int = 1024 * 1024 * 1024
