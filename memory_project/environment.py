"""Read the process's configuration from the environment, then from `.env`, then from defaults."""

import os
import secrets
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

import environ
import platformdirs
from django.core.exceptions import ImproperlyConfigured


class _Env(environ.Env):  # type: ignore[misc]
    def get_value(self, var: str, *arguments: Any, **options: Any) -> Any:
        try:
            return super().get_value(var, *arguments, **options)
        except ValueError:
            raise ImproperlyConfigured(f"{var} must be a whole number.") from None


env = _Env()
if Path(".env").is_file():
    env.read_env(Path(".env"), overwrite=False, encoding="utf-8-sig")

METRICS_FOLDER = "PROMETHEUS_MULTIPROC_DIR"
"""`serve` sets this variable. Its web processes share one port, so each must report the sum over all."""


def data_dir() -> Path:
    """Return the folder of the embedded database and the secret key, creating it on first use."""
    folder = Path(os.environ.get("RECALLD_DATA_DIR") or platformdirs.user_data_dir("recalld"))
    folder = folder.expanduser().resolve()
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder


def secret_key() -> str:
    """Return `RECALLD_SECRET_KEY`, or otherwise a key that is generated once and kept in the data folder."""
    if key := os.environ.get("RECALLD_SECRET_KEY"):
        return key
    path = data_dir() / "secret_key"
    if not path.exists():
        # Linking is atomic, so if several processes start at once, one wins and all of them read its key.
        with tempfile.NamedTemporaryFile("w", dir=path.parent) as draft, suppress(FileExistsError):
            draft.write(secrets.token_urlsafe(50))
            draft.flush()
            os.fsync(draft.fileno())
            path.hardlink_to(draft.name)
    return path.read_text().strip()
