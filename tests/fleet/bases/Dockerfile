# Stand-ins for the public images that deploy/ names, so that the fleet tests need no registry.

FROM localhost/debootstrap AS debian
# The machine's own certificate authorities and pip settings, which a mirror may need.
COPY --from=machine / /
ENV PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin

FROM debian AS rust
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates gcc libc6-dev make
COPY --from=toolchain bin /usr/local/bin
COPY --from=toolchain lib /usr/local/lib
ENV CARGO_HOME=/usr/local/cargo

FROM debian AS micromamba
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates
COPY --from=programs micromamba /usr/local/bin/
ENV MAMBA_ROOT_PREFIX=/opt/conda
RUN mkdir -p /opt/conda/conda-meta && touch /opt/conda/conda-meta/history

FROM debian AS postgres
RUN apt-get update && apt-get install -y --no-install-recommends postgresql \
    && ln -s /usr/lib/postgresql/*/bin/* /usr/local/bin/ \
    && install -d -o postgres -m 700 /var/lib/postgresql/data
COPY postgres.sh /
ENV PGDATA=/var/lib/postgresql/data
USER postgres
STOPSIGNAL SIGINT
ENTRYPOINT ["/postgres.sh"]

# What holds a pod's namespaces open.
FROM scratch AS pause
COPY --from=programs catatonit /
ENTRYPOINT ["/catatonit", "-P"]
