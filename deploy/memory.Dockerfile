# Hotseat's image with CRIU, for pools with memorySnapshots. From the project's root:
#   docker build -f deploy/memory.Dockerfile -t hotseat:0.1.0-memory lab
# lab/images.sh builds the same without a container engine; change the two together.
ARG BASE=hotseat:0.1.0

FROM ${BASE} AS build
USER 0
COPY criu.sh downloads.sh /lab/
RUN HOTSEAT_LAB_CACHE=/built /lab/criu.sh

FROM ${BASE}
USER 0
COPY --from=build /built/criu/criu /usr/local/bin/criu
RUN apt-get -qq update \
    && apt-get -qq install --no-install-recommends libprotobuf-c1 libnet1 libnl-3-200 libcap2-bin \
    && rm -rf /var/lib/apt/lists/* \
    && setcap cap_checkpoint_restore,cap_setpcap=ep /usr/local/bin/criu \
    && ! ldd /usr/local/bin/criu | grep 'not found'
USER 65532:65532
