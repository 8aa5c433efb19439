# Two images, built from the workspace's root:
#   docker build -f infra/docker/Dockerfile --target stanch .
#   docker build -f infra/docker/Dockerfile --target stanch-forwarder .

FROM rust:1.95-bookworm AS programs
WORKDIR /src
COPY . .
RUN cargo build --release --locked --package stanch --package stanch-forwarder

# The same pinned kustomize and helm that the tests run.
FROM python:3.12-slim-bookworm AS renderers
COPY infra/sandbox/tools.py /src/infra/sandbox/tools.py
RUN python3 /src/infra/sandbox/tools.py render

FROM gcr.io/distroless/cc-debian12:nonroot AS base
LABEL org.opencontainers.image.licenses=Apache-2.0
USER 65532:65532

FROM base AS stanch-forwarder
COPY --from=programs /src/target/release/stanch-forwarder /usr/local/bin/
ENTRYPOINT ["/usr/local/bin/stanch-forwarder"]

FROM base AS stanch
COPY --from=renderers /src/.tools/render/conda/bin/kustomize /src/.tools/render/conda/bin/helm /usr/local/bin/
COPY --from=programs /src/target/release/stanch /usr/local/bin/
ENTRYPOINT ["/usr/local/bin/stanch"]
