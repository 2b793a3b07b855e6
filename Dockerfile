# docker build -t defnet .                     for a CPU
# docker build -t defnet-gpu --target gpu .    for an NVIDIA GPU; it has never run
# docs/deploying.md says how to use them.

ARG BASE=debian:bookworm-slim

FROM ${BASE} AS python
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates python3 python3-venv \
    && rm -rf /var/lib/apt/lists/* \
    && python3 -m venv /opt/defnet
ENV PATH=/opt/defnet/bin:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin \
    PIP_NO_CACHE_DIR=1 \
    PIP_DISABLE_PIP_VERSION_CHECK=1

FROM python AS wheel
COPY pyproject.toml README.md LICENSE /source/
COPY defnet_deploy /source/defnet_deploy
RUN pip wheel --no-deps --wheel-dir /wheels /source

FROM python AS pycuda
RUN apt-get update && apt-get install --yes --no-install-recommends g++ python3-dev
COPY docker/build-pycuda docker/gpu.txt /source/
RUN bash /source/build-pycuda "$(grep ^pycuda== /source/gpu.txt)" /wheels

# What both images share. The user has a number, so that Kubernetes can tell that it is not root.
FROM python AS runtime
RUN useradd --uid 10001 --user-group --create-home defnet && install -d -o defnet -g defnet /data
WORKDIR /data
EXPOSE 8000
HEALTHCHECK --start-period=60s --timeout=10s CMD ["python", "-c", \
    "import http.client as h; c = h.HTTPConnection('127.0.0.1', 8000); c.request('GET', '/health'); exit(c.getresponse().status != 200)"]
ENTRYPOINT ["defnet"]
# It refuses to start without DEFNET_TOKEN.
CMD ["serve", "--host", "0.0.0.0"]

FROM runtime AS gpu
# CUDA, cuDNN and TensorRT come as wheels. These make NVIDIA's container toolkit add the host's driver.
ENV NVIDIA_VISIBLE_DEVICES=all NVIDIA_DRIVER_CAPABILITIES=compute,utility
COPY docker/gpu.txt /opt/defnet/requirements.txt
RUN --mount=from=pycuda,source=/wheels,target=/wheels \
    pip install --no-deps /wheels/*.whl && pip install --no-deps -r /opt/defnet/requirements.txt
RUN --mount=from=wheel,source=/wheels,target=/wheels pip install --no-deps /wheels/*.whl && pip check
USER 10001:10001

# The last stage is the default.
FROM runtime AS cpu
COPY docker/cpu.txt /opt/defnet/requirements.txt
RUN pip install --no-deps -r /opt/defnet/requirements.txt
RUN --mount=from=wheel,source=/wheels,target=/wheels pip install --no-deps /wheels/*.whl && pip check
USER 10001:10001
