# Judges samples, and generates through servers. For local models: --build-arg EXTRAS=[hf]
# For other languages, name their Debian packages: --build-arg TOOLCHAINS="g++ nodejs"
#   docker build -t evalharness .
#   docker run --rm -u "$(id -u)" -v "$PWD:/work" evalharness evaluate --dataset humaneval --samples samples.jsonl
FROM python:3.12-slim
ARG TOOLCHAINS=
RUN apt-get update && apt-get install -y --no-install-recommends libseccomp2 ${TOOLCHAINS} \
    && rm -rf /var/lib/apt/lists/*
ARG EXTRAS=
COPY . /source
RUN pip install --no-cache-dir "/source${EXTRAS}" && rm -rf /source && install -d -m 1777 /work
USER nobody
WORKDIR /work
ENV EVALHARNESS_CACHE=/work/.evalharness-cache HF_HOME=/work/.evalharness-cache/huggingface
ENTRYPOINT ["evalharness"]
