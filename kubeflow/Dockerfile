# From the root of the checkout:
#   docker build -f kubeflow/Dockerfile --target cpu -t IMAGE .
# Use --target gpu for a Trainer with GPUs. That image runs the other nodes too.

# Keep this version equal to apache-beam's in locks/tfx-1.21.txt.
FROM apache/beam_python3.11_sdk:2.78.0 AS beam

# TFX 1.21 needs the glibc of Debian 13.
FROM python:3.11-slim-trixie AS base
ENV PYTHONUNBUFFERED=1 UV_NO_CACHE=1 UV_SYSTEM_PYTHON=1 UV_COMPILE_BYTECODE=1
WORKDIR /src
COPY locks/tfx-1.21.txt lock.txt
COPY setup.py pyproject.toml README.md LICENSE ./
COPY components components
COPY pipeline pipeline
COPY kubeflow kubeflow
RUN pip install --no-cache-dir uv \
    && uv pip install --constraints lock.txt ".[examples,kubeflow]" \
    && useradd --create-home --uid 1000 tfx

# Dataflow, Flink and Spark start their workers through this. Kubeflow gives its own command.
COPY --from=beam /opt/apache/beam /opt/apache/beam
ENTRYPOINT ["/opt/apache/beam/boot"]

FROM base AS gpu
# CUDA comes as wheels; the driver comes from the node.
RUN uv pip install --constraints lock.txt "tensorflow[and-cuda]"
ENV NVIDIA_VISIBLE_DEVICES=all NVIDIA_DRIVER_CAPABILITIES=compute,utility \
    LD_LIBRARY_PATH=/usr/local/nvidia/lib64
USER 1000
WORKDIR /home/tfx

FROM base AS cpu
USER 1000
WORKDIR /home/tfx
