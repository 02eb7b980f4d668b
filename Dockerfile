# Two targets: `cli`, the default, runs the command line; `worker` serves Dataflow, Flex Templates and Flink.
# The three images must agree on Python's version, and BEAM_IMAGE with requirements.txt on Beam's.
ARG PYTHON_IMAGE=python:3.11-slim
ARG BEAM_IMAGE=apache/beam_python3.11_sdk:2.79.0
ARG LAUNCHER_IMAGE=gcr.io/dataflow-templates-base/python311-template-launcher-base:latest

FROM ${BEAM_IMAGE} AS beam
FROM ${LAUNCHER_IMAGE} AS launcher

FROM ${PYTHON_IMAGE} AS installed
ARG EXTRAS=gcp,aws
COPY setup.py pyproject.toml requirements.txt README.md /src/
COPY beam_jobs /src/beam_jobs
COPY transforms /src/transforms
RUN pip install --no-cache-dir --constraint /src/requirements.txt "/src${EXTRAS:+[$EXTRAS]}" && rm -rf /src

FROM installed AS worker
COPY --from=beam /opt/apache/beam /opt/apache/beam
COPY --from=launcher /opt/google/dataflow/python_template_launcher /opt/google/dataflow/python_template_launcher
COPY deploy/dataflow/launch.py /opt/shardwright/launch.py
ENV FLEX_TEMPLATE_PYTHON_PY_FILE=/opt/shardwright/launch.py
ENTRYPOINT ["/opt/apache/beam/boot"]

# It runs as root, because SageMaker mounts output folders that only root can write, and has no option for the user.
# Elsewhere, pass --user.
FROM installed AS cli
RUN install -d -m 1777 /data
WORKDIR /data
ENTRYPOINT ["shardwright"]
CMD ["--help"]
