"""The application that uvicorn serves. Django stays synchronous, on a pool of threads."""

import os
from collections.abc import Iterable
from tempfile import SpooledTemporaryFile
from typing import Any

from a2wsgi import WSGIMiddleware
from django.conf import settings
from django.core.wsgi import get_wsgi_application

from memory_project.environment import env

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "memory_project.settings")

MEGABYTE = 2**20

django_application = get_wsgi_application()
LARGEST_BODY = settings.LIMITS.file_bytes + settings.LIMITS.body_bytes


def with_known_length(environ: Any, start_response: Any) -> Iterable[bytes]:
    """Django takes a body sent in chunks, as some HTTP clients send all JSON, for an empty one."""
    if "HTTP_TRANSFER_ENCODING" not in environ:
        return django_application(environ, start_response)
    with SpooledTemporaryFile(max_size=MEGABYTE) as body:
        # Once it is over the limit, the length alone gets the request refused.
        while body.tell() <= LARGEST_BODY and (piece := environ["wsgi.input"].read(MEGABYTE)):
            body.write(piece)
        environ.update({"CONTENT_LENGTH": str(body.tell()), "wsgi.input": body})
        body.seek(0)
        return django_application(environ, start_response)


# Each thread keeps one database connection.
application = WSGIMiddleware(with_known_length, workers=env.int("RECALLD_WEB_THREADS", default=8))
