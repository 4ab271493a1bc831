# From the project's root: docker build -f deploy/Dockerfile -t chatsite .
FROM python:3.11-slim AS build
RUN pip install --no-cache-dir uv
WORKDIR /src
COPY . .
RUN UV_PROJECT_ENVIRONMENT=/opt/chatsite uv sync --frozen --no-dev --no-editable --compile-bytecode

FROM python:3.11-slim
RUN useradd --uid 10001 --no-create-home chatsite && install -d -o chatsite -m 700 /data
COPY --from=build /opt/chatsite /opt/chatsite
# The image leaves out the local model, so with no provider only the scripted one answers.
ENV PATH=/opt/chatsite/bin:$PATH CHATSITE_DATA_DIR=/data CHATSITE_LOCAL_MODEL=off
USER 10001
WORKDIR /data
VOLUME /data
EXPOSE 8000
HEALTHCHECK --interval=10s --start-period=60s CMD ["python", "-c", "from http.client import HTTPConnection as C; c = C('127.0.0.1', 8000, timeout=5); c.request('GET', '/healthz'); raise SystemExit(c.getresponse().status != 200)"]
CMD ["chatsite", "serve", "--host", "0.0.0.0", "--port", "8000"]
