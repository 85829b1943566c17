ARG BASE=python:3.14-slim-trixie

FROM ${BASE} AS build
WORKDIR /source
RUN python -m venv /opt/mien
COPY pyproject.toml constraints.txt README.md ./
COPY app app
COPY migrations migrations
RUN /opt/mien/bin/pip install --no-cache-dir --constraint constraints.txt '.[postgres]' \
    && /opt/mien/bin/pip uninstall --yes pip \
    && find /opt/mien/lib -name tests -type d -prune -exec rm -r {} +
# The build fails, and does not ship the cascade in its place, if YuNet cannot be had.
RUN /opt/mien/bin/mien fetch-models --detector-only /opt/mien/models

FROM ${BASE}
COPY --from=build /opt/mien /opt/mien
RUN useradd --no-create-home --uid 10001 mien && install -d -o mien -m 700 /data
# Nothing is written outside /data and /tmp, so the rest can be read-only.
ENV PATH=/opt/mien/bin:$PATH \
    MIEN_DATA_DIR=/data \
    MIEN_MODEL_DIR=/opt/mien/models \
    HF_HOME=/data/hub \
    SQLITE_TMPDIR=/data
USER 10001
# A new volume starts as a copy of /data, so it has these kernels. Another processor model compiles its own.
RUN mien compile
VOLUME /data
EXPOSE 8000
HEALTHCHECK --interval=10s --timeout=5s --start-period=90s \
    CMD ["python", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1', 8000); c.request('GET', '/health/ready'); exit(c.getresponse().status != 200)"]
CMD ["mien", "serve", "--host", "0.0.0.0"]
