"""Write and sign a webhook's request as the Standard Webhooks specification says."""

import hmac
import json
import secrets
from base64 import b64decode, b64encode

from django.utils import timezone

from integrations.models import Delivery
from recalld_core.digests import as_json

PREFIX = "whsec_"


def new_secret() -> str:
    return PREFIX + b64encode(secrets.token_bytes(32)).decode()


def signed(delivery: Delivery, *, secret: str) -> tuple[bytes, dict[str, str]]:
    """Return the body and the headers of one attempt."""
    event = {
        "type": delivery.type,
        "timestamp": delivery.at,
        "tenant_id": delivery.tenant_id,
        "sequence": delivery.sequence,
        "data": delivery.data,
    }
    body, now = json.dumps(as_json(event), sort_keys=True), int(timezone.now().timestamp())
    key = b64decode(secret.removeprefix(PREFIX))
    signature = hmac.digest(key, f"{delivery.event_id}.{now}.{body}".encode(), "sha256")
    return body.encode(), {
        "Content-Type": "application/json",
        "webhook-id": str(delivery.event_id),
        "webhook-timestamp": str(now),
        "webhook-signature": f"v1,{b64encode(signature).decode()}",
    }
