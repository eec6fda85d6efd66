# An image for a CI runner that has an NVIDIA GPU. It has not been built or run: no such machine was at hand.
#
#   docker build -f docs/Dockerfile -t raybatch .
#   docker run --rm --gpus all raybatch devices --check
#
# For AMD and Intel, add `mesa-vulkan-drivers` to the packages, and run it with `--device /dev/dri` instead.
FROM rust:1-bookworm AS build
COPY . /source
RUN cargo install --locked --path /source --root /built

FROM debian:bookworm-slim
# NVIDIA's Vulkan driver comes from the host, and loads these libraries even without a display.
RUN apt-get update \
    && apt-get install -y --no-install-recommends libvulkan1 libegl1 libxext6 \
    && rm -rf /var/lib/apt/lists/*
# Without `graphics`, the container runtime passes in CUDA but no Vulkan driver.
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility,graphics
COPY --from=build /built/bin/raybatch /usr/local/bin/
ENTRYPOINT ["raybatch"]
