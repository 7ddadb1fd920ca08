# From the repository's root: docker build -f deploy/Dockerfile -t assent .
FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY Cargo.toml Cargo.lock ./
COPY crates crates
RUN cargo build --locked --release

FROM debian:bookworm-slim
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /src/target/release/assent /usr/local/bin/
USER 65532:65532
ENV ASSENT_LISTEN=0.0.0.0:8470
EXPOSE 8470
ENTRYPOINT ["assent"]
CMD ["serve"]
