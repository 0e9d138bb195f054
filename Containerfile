# `scripts/package image` builds this, with the package's files as root/ in the context.
ARG BASE=docker.io/library/debian:12-slim
FROM ${BASE}

# A base that brings its own Python and BCC need not be Debian's.
RUN /usr/bin/python3 -c 'import bcc' 2>/dev/null || { \
    apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates python3 python3-bpfcc \
    && apt-get clean && rm -rf /var/lib/apt/lists/*; }

ARG VERSION
LABEL org.opencontainers.image.title="fastpath" \
    org.opencontainers.image.version="${VERSION}"
COPY root/ /
ENV PATH=/usr/sbin:/usr/bin:/sbin:/bin LANG=C.UTF-8
# It runs as root, since a runtime gives capabilities to no other user.
ENTRYPOINT ["/usr/bin/fastpath"]
CMD ["daemon"]
