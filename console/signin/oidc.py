"""Speak OpenID Connect's authorization code flow, with PKCE, through the guarded outbound client."""

import base64
import json
import secrets
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote, urlencode

from authlib.oauth2.rfc6749.parameters import prepare_grant_uri
from authlib.oauth2.rfc7636 import create_s256_code_challenge
from authlib.oidc.core import CodeIDToken
from joserfc import jwt
from joserfc.errors import JoseError
from joserfc.jwk import KeySet

from console.models import IdentityProvider
from recalld_core import outbound
from recalld_core.errors import Problem

SECONDS, MAX_BYTES = 5, 256 * 1024
CLOCK_SKEW_SECONDS = 120
# A token that is unsigned, or signed with a shared secret, is refused.
ALGORITHMS = ("RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512")
_ENDPOINTS = ("authorization_endpoint", "token_endpoint", "jwks_uri")
_MAX_SUBJECT_CHARS = 255


class ProviderError(Problem):
    """The provider could not be reached, or its answer could not be trusted."""

    status, code = 502, "provider_failed"


@dataclass(frozen=True, kw_only=True)
class Attempt:
    """The session keeps these values while the browser is at the provider."""

    provider_id: str
    redirect_uri: str
    state: str = field(default_factory=secrets.token_urlsafe)
    nonce: str = field(default_factory=secrets.token_urlsafe)
    verifier: str = field(default_factory=secrets.token_urlsafe)


def discover(issuer: str) -> dict[str, Any]:
    """Return the provider's description of itself."""
    _require_tls(issuer)
    described = _fetch(f"{issuer.rstrip('/')}/.well-known/openid-configuration")
    if str(described.get("issuer")).rstrip("/") != issuer.rstrip("/"):
        raise ProviderError("The provider's configuration names another issuer than this address.")
    for name in _ENDPOINTS:
        _require_tls(str(described.get(name)))
    return described


def authorization_url(provider: IdentityProvider, attempt: Attempt) -> str:
    return str(
        prepare_grant_uri(
            discover(provider.issuer)["authorization_endpoint"],
            provider.client_id,
            "code",
            redirect_uri=attempt.redirect_uri,
            scope="openid profile email",
            state=attempt.state,
            nonce=attempt.nonce,
            code_challenge=create_s256_code_challenge(attempt.verifier),
            code_challenge_method="S256",
        )
    )


def claims_for(code: str, provider: IdentityProvider, attempt: Attempt) -> dict[str, Any]:
    """Exchange a code for an ID token, verify that token, and return its claims."""
    described = discover(provider.issuer)
    form = {
        "grant_type": "authorization_code",
        "code": code,
        "redirect_uri": attempt.redirect_uri,
        "code_verifier": attempt.verifier,
    }
    headers = {"Content-Type": "application/x-www-form-urlencoded"}
    if "client_secret_basic" in str(
        described.get("token_endpoint_auth_methods_supported", "client_secret_basic")
    ):
        credentials = f"{quote(provider.client_id, safe='')}:{quote(provider.client_secret, safe='')}"
        headers["Authorization"] = f"Basic {base64.b64encode(credentials.encode()).decode()}"
    else:
        form |= {"client_id": provider.client_id, "client_secret": provider.client_secret}
    tokens = _fetch(described["token_endpoint"], form=form, headers=headers)
    keys: Any = _fetch(described["jwks_uri"])
    try:
        token = jwt.decode(tokens["id_token"], KeySet.import_key_set(keys), algorithms=ALGORITHMS)
        claims = CodeIDToken(
            token.claims,
            token.header,
            options={"iss": {"value": described["issuer"]}, "aud": {"value": provider.client_id}},
            params={"nonce": attempt.nonce, "client_id": provider.client_id},
        )
        claims.validate(leeway=CLOCK_SKEW_SECONDS)
    except (JoseError, KeyError, TypeError, ValueError) as error:
        raise ProviderError(f"The provider's ID token could not be verified: {error}") from None
    subject = claims["sub"]
    if not (isinstance(subject, str) and subject.isprintable() and 0 < len(subject) <= _MAX_SUBJECT_CHARS):
        raise ProviderError("The provider's ID token has no usable subject.")
    return dict(claims)


def _require_tls(url: str) -> None:
    try:
        address = outbound.parse(url)
    except outbound.OutboundError:
        raise ProviderError("The provider's addresses must be valid, and begin with https://.") from None
    if address.scheme != "https" and address.host not in ("localhost", "127.0.0.1", "::1"):
        raise ProviderError("The provider's addresses must begin with https://.")


def _fetch(
    url: str, *, form: dict[str, str] | None = None, headers: dict[str, str] | None = None
) -> dict[str, Any]:
    sent = {"Accept": "application/json", **(headers or {})}
    try:
        if form is None:
            reply = outbound.get(url, headers=sent, seconds=SECONDS, max_bytes=MAX_BYTES)
        else:
            body = urlencode(form).encode()
            reply = outbound.post(url, content=body, headers=sent, seconds=SECONDS, max_bytes=MAX_BYTES)
        answer = json.loads(reply.content)
    except outbound.OutboundError as error:
        raise ProviderError(f"The provider could not be reached. {error}") from None
    except (ValueError, RecursionError):
        answer = None
    if not isinstance(answer, dict):
        raise ProviderError(f"The provider answered {url} with status {reply.status}, and no JSON object.")
    if not reply.ok:
        raise ProviderError(
            f"The provider refused, with status {reply.status}: {answer.get('error')!s:.100}."
        )
    return answer
