# A course machine for x86-64 and Arm, on which the kernels run on the emulator. See docs/setup.md#docker.
#
#   docker build --tag flashladder .
#   docker run --rm -it --user "$(id -u)" --volume "$PWD:/flashladder" flashladder
FROM debian:12-slim

COPY common/cmake/packages.txt /tmp/packages.txt
RUN apt-get update && \
    DEBIAN_FRONTEND=noninteractive xargs apt-get install --yes --no-install-recommends </tmp/packages.txt && \
    rm -rf /var/lib/apt/lists/* /tmp/packages.txt

# The checkout is mounted, and may belong to another user than the one who works in it.
RUN useradd --create-home --shell /bin/bash student && git config --system safe.directory '*'

ENV LANG=C.UTF-8
USER student
WORKDIR /flashladder
CMD ["bash"]
