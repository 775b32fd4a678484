# From the project's root:  docker build -f deploy/Dockerfile -t hotseat:0.1.0 .
# lab/images.sh builds the same without a container engine; change the two together.
ARG BASE=python:3.11-slim-bookworm

FROM ${BASE} AS build
WORKDIR /source
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY src src
RUN pip wheel --no-cache-dir --constraint constraints.txt --wheel-dir /wheels ".[traces]"

FROM ${BASE}
# The base has no bytecode for the standard library, and pods cannot write any.
RUN --mount=from=build,source=/wheels,target=/wheels \
    pip install --no-cache-dir --no-index /wheels/*.whl \
    && python -m compileall -q -j 0 -x '/tests?/' \
       "$(python -c 'import sysconfig; print(sysconfig.get_path("stdlib"))')" \
    && useradd --uid 65532 --no-create-home --home-dir /tmp hotseat
ENV LANG=C.UTF-8 PYTHONUNBUFFERED=1
# A number, because the kubelet cannot tell from a name that the user is not root.
USER 65532:65532
ENTRYPOINT ["hotseat"]
