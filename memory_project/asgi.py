"""The application that uvicorn serves. Django stays synchronous, on a pool of threads."""

import os

import django
from django.conf import settings
from django.utils.module_loading import import_string

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "memory_project.settings")
django.setup()

# The gateway is imported by name, since it can be imported only after Django is set up.
application = import_string("memory_project.server.gateway.Gateway")(threads=settings.WEB_THREADS)
