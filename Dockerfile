ARG BASE=python:3.13.11-slim-bookworm

FROM ${BASE} AS build
ENV PIP_ONLY_BINARY=:all: PIP_DISABLE_PIP_VERSION_CHECK=1
WORKDIR /source
COPY . .
RUN --mount=type=cache,target=/root/.cache/pip \
    python -m venv --without-pip /opt/streamattn \
    && python -m pip --python /opt/streamattn install --constraint constraints.txt ".[vision,cluster]"
RUN NUMBA_CACHE_DIR=/opt/kernels /opt/streamattn/bin/python deploy/container/compile_kernels.py \
    && chmod -R a+rX /opt/kernels \
    && date +%s%N > /opt/kernels.build

FROM ${BASE}
RUN useradd --uid 10001 --user-group --no-log-init --no-create-home --shell /usr/sbin/nologin streamattn \
    && install -d -o streamattn -g streamattn /var/lib/streamattn /var/cache/streamattn
COPY --from=build /opt /opt
COPY deploy/container/start.sh deploy/container/probe.py /opt/
ENV PATH=/opt/streamattn/bin:$PATH \
    NUMBA_CACHE_DIR=/var/cache/streamattn/kernels \
    STREAMATTN_STATE=/var/lib/streamattn \
    STREAMATTN_HTTP=0.0.0.0:9474
# By number, so that Kubernetes can see that it isn't root.
USER 10001:10001
VOLUME ["/var/lib/streamattn", "/var/cache/streamattn"]
EXPOSE 9474
HEALTHCHECK --interval=30s --timeout=10s --start-period=1m CMD ["python", "/opt/probe.py", "/healthz"]
ENTRYPOINT ["sh", "/opt/start.sh"]
CMD ["serve"]
