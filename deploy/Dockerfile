# From the repository's root:
#
#   docker build -f deploy/Dockerfile --target coordinator -t kiln-coordinator:0.2.0 .
#   docker build -f deploy/Dockerfile --target worker -t kiln-worker:0.2.0 .

# Name a mirror's copies, or your own, with --build-arg.
ARG RUST_IMAGE=docker.io/library/rust:1.95-bookworm
ARG DEBIAN_IMAGE=docker.io/library/debian:bookworm-slim
ARG MICROMAMBA_IMAGE=docker.io/mambaorg/micromamba:2

FROM $RUST_IMAGE AS build
WORKDIR /source
COPY . .
# Cargo goes by files' times. Without the touch, it would take the cached build of a newer checkout for this one's.
RUN --mount=type=cache,target=/usr/local/cargo/registry --mount=type=cache,target=/source/target \
    find . -path ./target -prune -o -type f -exec touch {} + \
    && cargo build --locked --release && install target/release/kiln /kiln

FROM $DEBIAN_IMAGE AS base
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
FROM $MICROMAMBA_IMAGE AS minio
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
RUN --mount=type=bind,source=tests/requirements.txt,target=/pins/tests/requirements.txt \
    --mount=type=bind,source=examples/minilm/requirements.txt,target=/pins/examples/minilm/requirements.txt \
    python3 -m venv /opt/engines \
    && /opt/engines/bin/pip install --no-cache-dir --constraint /pins/tests/requirements.txt $ENGINES
ENV PATH=/opt/engines/bin:$PATH
COPY --from=build /kiln /usr/local/bin/kiln
USER 10001:10001
ENTRYPOINT ["tini", "--", "kiln"]
CMD ["worker"]
