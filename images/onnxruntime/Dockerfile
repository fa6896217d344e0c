# The dependency layer: a lock's files, unpacked by pinbench.
ARG BASE_IMAGE=debian:12-slim
FROM ${BASE_IMAGE}
COPY layer /opt/pinbench/dependencies
RUN /opt/pinbench/dependencies/bin/python -I -c \
    "import compileall; compileall.compile_dir('/opt/pinbench/dependencies/lib', 99, quiet=2)"
