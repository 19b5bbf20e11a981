FROM python:3.11-slim AS build
WORKDIR /source
COPY . .
RUN python -m venv /opt/recalld \
    && /opt/recalld/bin/pip install --no-cache-dir --constraint constraints.txt .

FROM python:3.11-slim
# `recalld dbshell` runs psql.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends postgresql-client \
    && rm -rf /var/lib/apt/lists/*
RUN useradd --system --uid 10001 --create-home --home-dir /data recalld
COPY --from=build /opt/recalld /opt/recalld
# The secret key and the downloaded model are kept in the volume.
ENV PATH=/opt/recalld/bin:$PATH \
    PYTHONUNBUFFERED=1 \
    RECALLD_DATA_DIR=/data/recalld \
    HF_HOME=/data/models
USER 10001
WORKDIR /data
VOLUME /data
EXPOSE 8000
ENTRYPOINT ["recalld"]
CMD ["serve", "--host", "0.0.0.0"]
