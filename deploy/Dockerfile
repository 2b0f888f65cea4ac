# From the repository's root:
#
#   docker build -f deploy/Dockerfile --target coordinator -t kiln-coordinator:0.1.0 .
#   docker build -f deploy/Dockerfile --target worker -t kiln-worker:0.1.0 .

FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry --mount=type=cache,target=/source/target \
    cargo build --locked --release && install target/release/kiln /kiln

FROM debian:bookworm-slim AS base
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group --create-home --home-dir /var/lib/kiln kiln
ENV KILN_HOME=/var/lib/kiln
ENTRYPOINT ["kiln"]

FROM base AS coordinator
COPY --from=build /kiln /usr/local/bin/kiln
USER 10001:10001
EXPOSE 7420
CMD ["server"]

# The bucket of the Compose file. MinIO's makers publish no more images, so this is the build that the tests use.
FROM mambaorg/micromamba:2 AS minio
RUN micromamba install --yes --name base --override-channels --channel conda-forge minio-server

FROM base AS s3
COPY --from=minio /opt/conda/bin/minio /usr/local/bin/minio
USER 10001:10001
# A folder there is a bucket.
ENTRYPOINT ["sh", "-c", "mkdir -p /var/lib/kiln/s3/kiln && exec minio server /var/lib/kiln/s3"]

FROM base AS worker
# tini reaps what a job's tools leave behind.
RUN apt-get update \
    && apt-get install -y --no-install-recommends clang-19 lld-19 llvm-19 python3-venv tini \
    && rm -rf /var/lib/apt/lists/*
# The benchmarks' engines, at the tested versions. For GPUs, add jax[cuda12].
ARG ENGINES="mujoco mujoco-mjx onnxruntime"
RUN --mount=source=tests/requirements.txt,target=/pins.txt python3 -m venv /opt/engines \
    && /opt/engines/bin/pip install --no-cache-dir --constraint /pins.txt $ENGINES
ENV PATH=/opt/engines/bin:$PATH
COPY --from=build /kiln /usr/local/bin/kiln
USER 10001:10001
ENTRYPOINT ["tini", "--", "kiln"]
CMD ["worker"]
