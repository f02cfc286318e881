# From the root of the checkout:  docker build -f docker/Dockerfile --target cpu -t gimv:cpu .
# The targets are cpu, cuda and lab. BASE is any Debian or Ubuntu with Python 3.11 and venv.
ARG BASE=python:3.11.14-slim-bookworm

# Packages are installed before the source is copied, so that an edit repeats none of it.
FROM ${BASE} AS cpu-packages
ENV PATH=/opt/gimv/bin:$PATH PIP_CONSTRAINT=/source/pins.txt \
    PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
WORKDIR /source
COPY pyproject.toml docker/pins.txt docker/requirements.py ./
RUN python3 -m venv /opt/gimv && python requirements.py cpu >cpu.txt && pip install -r cpu.txt

# CUDA's libraries come as wheels, and the NVIDIA Container Toolkit adds the host's driver.
FROM cpu-packages AS cuda-packages
RUN python requirements.py cuda >cuda.txt && pip install -r cuda.txt

FROM cpu-packages AS lab-packages
RUN python requirements.py lab >lab.txt && pip install -r lab.txt

FROM cpu-packages AS package
COPY README.md ./
COPY hybrid hybrid
COPY scheduler scheduler
COPY tasks tasks
RUN pip install --no-deps --ignore-installed --prefix /package /source

FROM ${BASE} AS runtime
ARG USER_ID=1000
RUN useradd --no-log-init --create-home --non-unique --uid "$USER_ID" gimv \
    && install -d -o gimv -g gimv /data /data/input /scratch
COPY --chown=gimv:gimv notebooks /data/notebooks
COPY docker/health.py /opt/health.py
ENV PATH=/opt/gimv/bin:$PATH TMPDIR=/scratch HEALTH_URL=http://127.0.0.1:8787/health
USER $USER_ID
WORKDIR /data
HEALTHCHECK --interval=10s --timeout=10s --start-period=60s --retries=6 \
    CMD ["python", "/opt/health.py"]
CMD ["gimv", "--help"]

# GKE mounts the driver in /usr/local/nvidia, and leaves it to the image to look there.
FROM runtime AS cuda
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility \
    LD_LIBRARY_PATH=/usr/local/nvidia/lib64 PATH=$PATH:/usr/local/nvidia/bin
COPY --from=cuda-packages /opt/gimv /opt/gimv
COPY --from=package /package /opt/gimv

FROM runtime AS lab
COPY --from=lab-packages /opt/gimv /opt/gimv
COPY --from=package /package /opt/gimv

FROM runtime AS cpu
COPY --from=cpu-packages /opt/gimv /opt/gimv
COPY --from=package /package /opt/gimv
