# From the root of the checkout, `make image TARGET=cpu IMAGE=NAME`, or:
#   docker build -f kubeflow/Dockerfile --target cpu -t NAME .
# Use the target gpu for a Trainer with GPUs. That image runs the other nodes too.

# TFX 1.21 needs the glibc of Debian 13.
ARG PYTHON_IMAGE=python:3.11-slim-trixie
# Keep this version equal to apache-beam's in locks/image.txt.
ARG BEAM_IMAGE=apache/beam_python3.11_sdk:2.78.0
# `make image TFX_LINE=1.16` changes all three.
ARG LOCK=locks/image.txt

FROM ${BEAM_IMAGE} AS beam


# pyfarmhash, which TFX needs, has no wheel. The compiler stays behind in this stage.
FROM ${PYTHON_IMAGE} AS wheels
RUN apt-get update && apt-get install --yes --no-install-recommends g++
RUN pip install --no-cache-dir uv
ARG LOCK
COPY ${LOCK} /locks/image.txt
RUN pip wheel --no-cache-dir --no-deps --constraint /locks/image.txt --wheel-dir /wheels pyfarmhash


FROM ${PYTHON_IMAGE} AS dependencies
COPY --from=wheels /usr/local/bin/uv /usr/local/bin/
COPY --from=wheels /wheels /wheels
ARG LOCK
COPY ${LOCK} /locks/image.txt
# Without bytecode, every pod spends about a minute on importing TFX.
RUN uv pip sync --system --no-cache --compile-bytecode --find-links /wheels /locks/image.txt

# A cluster may run the image under any UID, so anyone can write to the home folder.
RUN useradd --create-home --uid 1000 tfx && chmod 1777 /home/tfx
ENV HOME=/home/tfx USER=tfx PYTHONUNBUFFERED=1 UV_NO_CACHE=1 UV_SYSTEM_PYTHON=1
# As in the package's __init__.py, which a Beam worker may import only after TensorFlow.
ENV GCS_READ_CACHE_BLOCK_SIZE_MB=4 TF_FORCE_GPU_ALLOW_GROWTH=true
WORKDIR /home/tfx

# Dataflow, Flink and Spark start their workers through boot. Kubeflow gives its own command.
COPY --from=beam /opt/apache/beam /opt/apache/beam
# Otherwise boot makes a virtual environment in /opt, which only root can do.
ENV RUN_PYTHON_SDK_IN_DEFAULT_ENVIRONMENT=1
ENTRYPOINT ["/opt/apache/beam/boot"]


# CUDA comes as wheels; the driver comes from the node.
FROM dependencies AS cuda
COPY locks/cuda.txt /locks/
RUN uv pip install --no-deps --requirements /locks/cuda.txt
# TensorFlow's own search path lacks cuSOLVER's folder, and one missing library hides every GPU.
RUN ls -d /usr/local/lib/python3.11/site-packages/nvidia/*/lib >/etc/ld.so.conf.d/cuda-wheels.conf \
    && ldconfig
ENV NVIDIA_VISIBLE_DEVICES=all NVIDIA_DRIVER_CAPABILITIES=compute,utility \
    LD_LIBRARY_PATH=/usr/local/nvidia/lib64
COPY scripts/check_cuda.py /usr/local/share/
RUN HOME=$(mktemp -d) python /usr/local/share/check_cuda.py


# The project's own files, which are the last layer of both targets.
FROM dependencies AS code
WORKDIR /src
COPY setup.py pyproject.toml README.md LICENSE ./
COPY components components
COPY pipeline pipeline
COPY kubeflow kubeflow
RUN pip install --no-cache-dir --no-index --no-deps --no-build-isolation --root /code .


FROM cuda AS gpu
USER 1000
COPY --from=code /code/usr/local /usr/local


FROM dependencies AS cpu
USER 1000
COPY --from=code /code/usr/local /usr/local
