# The same binary beside cuBLAS, cuFFT and NVRTC, which it loads at run time. From the root of the checkout:
#     docker build -f deploy/profiler.Containerfile -t REGISTRY/tailgate-profiler:0.3.0 .
FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN cargo build --release --locked

# CUDA 13 would need driver 580, and has dropped Pascal and Volta.
FROM nvidia/cuda:12.8.1-runtime-ubuntu24.04
COPY --from=build /src/target/release/tailgate /usr/local/bin/tailgate
USER 65532:65532
WORKDIR /tmp
ENTRYPOINT ["tailgate"]
