# The server, its markers and the node agent. From the root of the checkout:
#     docker build -f deploy/server.Containerfile -t REGISTRY/tailgate:0.3.0 .
FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN cargo build --release --locked
RUN deploy/image-root target/release/tailgate /image

FROM scratch
COPY --from=build /image /
ENV PATH=/usr/local/bin
USER 65532:65532
ENTRYPOINT ["tailgate"]
