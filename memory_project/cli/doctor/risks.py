"""Warn about settings that work but weaken security."""

import os
import stat
from collections.abc import Iterator
from pathlib import Path

from django.conf import settings

from memory_project.cli.doctor import Finding, ok, warning
from memory_project.environment import data_dir

SHORTEST_SECRETS = {"RECALLD_SECRET_KEY": 50, "RECALLD_METRICS_TOKEN": 20}
EVERYONE = {"*", "0.0.0.0/0", "::/0"}


def findings() -> Iterator[Finding]:
    yield from [*_proxy(), *_secrets(), *_files()] or [ok("settings", "None is risky.")]
    if not settings.PUBLIC_URL:
        yield ok("settings", "With no RECALLD_PUBLIC_URL, it is set up for this machine alone.")


def _proxy() -> Iterator[Finding]:
    public, proxies = settings.PUBLIC_URL, settings.TRUSTED_PROXIES
    if (public or proxies) and not public.startswith("https://"):
        yield warning(
            "settings",
            "The public address is not https, so keys and cookies can cross the network in the clear.",
            fix="Put a TLS proxy in front, and set RECALLD_PUBLIC_URL to its https:// address.",
        )
    name_the_proxy = "Set RECALLD_TRUSTED_PROXIES to the proxy's address."
    if public and not proxies:
        detail = "Every caller seems to come from the proxy, over plain HTTP."
        yield warning("settings", detail, fix=name_the_proxy)
    if EVERYONE.intersection(proxies):
        detail = "Any caller can claim any address, and so get round the limit on sign-ins."
        yield warning("settings", detail, fix=name_the_proxy)


def _secrets() -> Iterator[Finding]:
    for name, shortest in SHORTEST_SECRETS.items():
        if 0 < len(os.environ.get(name, "")) < shortest:
            detail = f"{name} has fewer than {shortest} characters."
            yield warning("settings", detail, fix="Set it to what `openssl rand -hex 32` prints.")


def _files() -> Iterator[Finding]:
    for path in (data_dir(), Path(".env").resolve()):
        if path.exists() and path.stat().st_mode & stat.S_IRWXO:
            yield warning(
                "settings", f"{path} is open to this machine's other users.", fix=f"Run: chmod o= {path}"
            )
