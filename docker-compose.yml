# Set the two passwords in .env first, as docs/install.md shows. They go into URLs: use letters and digits.
name: recalld

x-service-url: &service-url
  DATABASE_URL: postgresql://recalld_service:${RECALLD_SERVICE_PASSWORD:?set it in .env}@postgres/recalld
x-owner-url: &owner-url
  RECALLD_OWNER_DATABASE_URL: postgresql://recalld_owner:${RECALLD_OWNER_PASSWORD:?set it in .env}@postgres/recalld

# Passed on from .env or the shell when set. Named one by one, so that web never sees the owner's password.
x-settings: &settings
  RECALLD_SECRET_KEY:
  RECALLD_EMBEDDER:
  RECALLD_EMBEDDER_URL:
  RECALLD_EMBEDDER_KEY:
  RECALLD_PUBLIC_URL:
  RECALLD_TRUSTED_PROXIES:
  RECALLD_METRICS_TOKEN:
  RECALLD_ACCESS_LOG:
  RECALLD_MAX_TENANT_BYTES:
  OPENAI_API_KEY:
  OPENAI_BASE_URL:
  MISTRAL_API_KEY:

x-recalld: &recalld
  build: .
  init: true
  volumes:
    - data:/data

services:
  postgres:
    image: pgvector/pgvector:pg18
    restart: unless-stopped
    # Failed statements and their details hold memory text, which must stay out of the log.
    command: postgres -c log_min_error_statement=panic -c log_min_messages=log -c log_error_verbosity=terse -c jit=off
    shm_size: 1gb
    environment:
      POSTGRES_DB: recalld
      POSTGRES_USER: recalld_owner
      POSTGRES_PASSWORD: ${RECALLD_OWNER_PASSWORD:?set it in .env}
    volumes:
      - postgres:/var/lib/postgresql
    healthcheck:
      # Over TCP, because the image's set-up runs a temporary server that has only a socket.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, recalld_owner, --dbname, recalld]
      interval: 5s
      retries: 20

  migrate:
    <<: *recalld
    command: [migrate]
    environment:
      <<: [*settings, *service-url, *owner-url]
    depends_on:
      postgres:
        condition: service_healthy

  web:
    <<: *recalld
    command: [web, --host, 0.0.0.0]
    restart: unless-stopped
    environment:
      <<: [*settings, *service-url]
    ports:
      - ${RECALLD_LISTEN:-127.0.0.1:8000}:8000
    depends_on:
      migrate:
        condition: service_completed_successfully
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/readyz', timeout=4)"]
      interval: 10s
      timeout: 5s
      start_period: 5m # the first start downloads the model

  worker:
    <<: *recalld
    command: [worker]
    restart: unless-stopped
    stop_grace_period: 40s
    environment:
      <<: [*settings, *service-url, *owner-url]
    depends_on:
      migrate:
        condition: service_completed_successfully

volumes:
  data:
  postgres:
