"""Django's settings. Ours come from the environment, then `.env`, then these defaults (docs/settings.md)."""

import sys
from dataclasses import fields
from datetime import timedelta
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import django_stubs_ext
from django.core.exceptions import ImproperlyConfigured

from memory_project.environment import env, secret_key
from recall.embedders import DEFAULT_EMBEDDER
from recall.embedders.cores import usable_cores
from recalld_core.limits import Limits

django_stubs_ext.monkeypatch()  # This lets Django's generic classes take type arguments at run time.

# recalld

EMBEDDER: str = env.str("RECALLD_EMBEDDER", DEFAULT_EMBEDDER)
LIMITS = Limits(**{f.name: env.int(f"RECALLD_MAX_{f.name.upper()}", f.default) for f in fields(Limits)})
WEB_PROCESSES: int = env.int("RECALLD_WEB_PROCESSES", min(usable_cores(), 4))
WEB_THREADS: int = env.int("RECALLD_WEB_THREADS", 8)
LARGE_SCOPE_VECTORS: int = env.int("RECALLD_LARGE_SCOPE_VECTORS", 20_000)
VECTOR_INDEX: str = env.str("RECALLD_VECTOR_INDEX", "auto")
if VECTOR_INDEX not in ("auto", "hnsw", "ivfflat"):
    raise ImproperlyConfigured(f"RECALLD_VECTOR_INDEX is {VECTOR_INDEX!r}. Set it to auto, hnsw or ivfflat.")
MOST_VECTOR_INDEXES: int = env.int("RECALLD_MOST_VECTOR_INDEXES", 64)
INDEX_BUILD_MEGABYTES: int = env.int("RECALLD_INDEX_BUILD_MEGABYTES", 1024)
COPIES_MEGABYTES: int = env.int("RECALLD_COPIES_MEGABYTES", default=256)
METRICS_TOKEN: str = env.str("RECALLD_METRICS_TOKEN", "")
OUTBOUND_ALLOW: list[str] = [host.strip() for host in env.list("RECALLD_OUTBOUND_ALLOW", default=[])]
FETCH_PAUSE_SECONDS: float = env.float("RECALLD_FETCH_PAUSE_SECONDS", 0.25)
WORKERS: int = env.int("RECALLD_WORKERS", 2)
CHAT_SECONDS: float = env.float("RECALLD_CHAT_SECONDS", 120)

# The application

INSTALLED_APPS = [
    "console",
    "audit",
    "integrations",
    "distil",
    "feedback",
    "recall",
    "tenants",
    "django.contrib.admin",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.messages",
    "django.contrib.postgres",
    "django.contrib.sessions",
    "django.contrib.staticfiles",
    "axes",
    "django_otp",
    "django_otp.plugins.otp_static",
    "django_otp.plugins.otp_totp",
    "django_q",
    "drf_spectacular",
    "drf_spectacular_sidecar",
    "rest_framework",
]
MIDDLEWARE = [
    "django.middleware.security.SecurityMiddleware",
    "recalld_core.api.middleware.straight_to_the_api",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django_otp.middleware.OTPMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "console.middleware.page_headers",
    "console.middleware.SessionLimits",
    "axes.middleware.AxesMiddleware",
]
ROOT_URLCONF = "memory_project.urls"
_project = Path(__file__).parent
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        # The templates are in the first folder in a wheel, and in the second in a checkout.
        "DIRS": [_project / "templates", _project.parent / "templates"],
        "APP_DIRS": True,
        "OPTIONS": {
            "builtins": ["console.templatetags.console"],
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
            ],
        },
    }
]
STATIC_URL = "/static/"
WHITENOISE_USE_FINDERS = True  # An installed wheel then needs no collectstatic.
DATA_UPLOAD_MAX_MEMORY_SIZE = LIMITS.body_bytes
TIME_ZONE = "UTC"
USE_I18N = False

# The database

# Without these timeouts, libpq waits for minutes or hours for a server that has vanished from the network.
_TIMEOUTS = {"connect_timeout": 4, "tcp_user_timeout": 10_000, "keepalives_idle": 5, "keepalives_interval": 2}


def _database(variable: str) -> dict[str, Any]:
    database = env.db_url(variable, default="postgres:///recalld", engine="recalld_core.db.backend")
    # This affects only `recalld_core.db.sql`, since the ORM's cursors never prepare statements.
    prepared = env.bool("RECALLD_PREPARED_STATEMENTS", default=True)
    database["OPTIONS"] = {
        **_TIMEOUTS,
        **database.get("OPTIONS", {}),
        "prepare_threshold": 0 if prepared else None,
    }
    return {**database, "CONN_MAX_AGE": None, "CONN_HEALTH_CHECKS": True, "DISABLE_SERVER_SIDE_CURSORS": True}


DATABASES = {"default": _database("DATABASE_URL")}
if env.str("RECALLD_OWNER_DATABASE_URL", ""):
    DATABASES["owner"] = _database("RECALLD_OWNER_DATABASE_URL")
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"

# Security

SECRET_KEY = secret_key()
AUTH_USER_MODEL = "tenants.Member"
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": "django.contrib.auth.password_validation.MinimumLengthValidator", "OPTIONS": {"min_length": 12}},
    {"NAME": "django.contrib.auth.password_validation.CommonPasswordValidator"},
]
AUTHENTICATION_BACKENDS = ["axes.backends.AxesStandaloneBackend", "django.contrib.auth.backends.ModelBackend"]
LOGIN_URL, LOGIN_REDIRECT_URL = "console:sign-in", "console:home"
CSRF_FAILURE_VIEW = "console.screens.accounts.stale_form"
AXES_FAILURE_LIMIT, AXES_COOLOFF_TIME = 5, timedelta(minutes=15)
# A lockout needs both the name and the address, so that a stranger cannot lock a member out.
AXES_LOCKOUT_PARAMETERS = [["username", "ip_address"]]
AXES_LOCKOUT_CALLABLE = "console.screens.accounts.locked_out"
AXES_RESET_ON_SUCCESS = AXES_DISABLE_ACCESS_LOG = True
AXES_RESET_COOL_OFF_ON_FAILURE_DURING_LOCKOUT = False
OTP_TOTP_ISSUER, OTP_ADMIN_HIDE_SENSITIVE_DATA = "recalld", True
# Messages are kept in a cookie, so that a new key's secret never reaches a table.
MESSAGE_STORAGE = "django.contrib.messages.storage.cookie.CookieStorage"

PUBLIC_URL: str = env.str("RECALLD_PUBLIC_URL", "")
TRUSTED_PROXIES: list[str] = [proxy.strip() for proxy in env.list("RECALLD_TRUSTED_PROXIES", default=[])]
_public_url = urlsplit(PUBLIC_URL)
ALLOWED_HOSTS = [_public_url.hostname, "localhost", "127.0.0.1", "[::1]"] if _public_url.hostname else ["*"]
CSRF_TRUSTED_ORIGINS = [f"{_public_url.scheme}://{_public_url.netloc}"] if _public_url.hostname else []
SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = _public_url.scheme == "https"
# Only behind a trusted proxy can a request be known to be secure.
if _public_url.scheme == "https" and TRUSTED_PROXIES:
    SECURE_SSL_REDIRECT = SECURE_HSTS_INCLUDE_SUBDOMAINS = True
    SECURE_REDIRECT_EXEMPT = [
        r"^(v1/|mcp|healthz|readyz|metrics)"
    ]  # Programs may call these routes from inside the network.
    SECURE_HSTS_SECONDS = 365 * 24 * 3600
SILENCED_SYSTEM_CHECKS = [
    "security.W021"
]  # Joining the browsers' HSTS preload list is the domain owner's choice.

# The API

REST_FRAMEWORK = {
    "DEFAULT_AUTHENTICATION_CLASSES": [],
    "DEFAULT_PERMISSION_CLASSES": [],
    "DEFAULT_PARSER_CLASSES": ["recalld_core.api.parsers.JsonParser"],
    "DEFAULT_RENDERER_CLASSES": ["rest_framework.renderers.JSONRenderer"],
    "DEFAULT_METADATA_CLASS": None,
    "DEFAULT_SCHEMA_CLASS": "recalld_core.api.schema.Schema",
    "EXCEPTION_HANDLER": "recalld_core.api.problems.handle_exception",
    "UNAUTHENTICATED_USER": None,
    "URL_FORMAT_OVERRIDE": None,
}
SPECTACULAR_SETTINGS = {
    "TITLE": "recalld",
    "DESCRIPTION": "Memory for products built on language models.",
    "VERSION": "1",
    "OAS_VERSION": "3.1.0",
    "SCHEMA_PATH_PREFIX": "/v1",
    "COMPONENT_SPLIT_REQUEST": True,
    "ENUM_GENERATE_CHOICE_DESCRIPTION": False,
    # Without the default hook, choices stay inline rather than becoming components with made-up names.
    "POSTPROCESSING_HOOKS": [
        "drf_spectacular.hooks.postprocess_schema_enum_id_removal",
        "memory_project.openapi.complete",
    ],
    "SERVE_INCLUDE_SCHEMA": False,
    "SWAGGER_UI_DIST": "SIDECAR",
    "SWAGGER_UI_FAVICON_HREF": "SIDECAR",
    "SWAGGER_UI_SETTINGS": {"validatorUrl": None},
}

# Schedules. django-q2 stores them and queues the ones that are due, and `recalld worker` runs that queue.

Q_CLUSTER: dict[str, Any] = {
    "name": "recalld",
    "label": "Worker",
    "orm": "default",
    "timeout": 120,
    "retry": 400,  # A task whose process died is run again after this many seconds.
    "catch_up": False,
    "log_level": "WARNING",
}

_log_format = env.str("RECALLD_LOG_FORMAT", "text" if sys.stderr.isatty() else "json")
LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"safe": {"()": "memory_project.server.logs.Formatter", "as_json": _log_format == "json"}},
    "handlers": {"stderr": {"class": "memory_project.server.logs.Handler", "formatter": "safe"}},
    "root": {"handlers": ["stderr"], "level": "WARNING"},
    "loggers": {"django": {"handlers": [], "level": "WARNING"}, "django.request": {"level": "ERROR"}},
}
