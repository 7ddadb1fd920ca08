# From the repository's root: docker build -f deploy/Dockerfile -t assent .
FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN CARGO_PROFILE_RELEASE_STRIP=symbols cargo build --locked --release

# The C runtime and the public certificate authorities, with no shell.
FROM gcr.io/distroless/cc-debian13:nonroot
COPY --from=build /src/target/release/assent /usr/local/bin/assent
COPY LICENSE /usr/share/doc/assent/LICENSE
# A number, as Kubernetes cannot tell that a name is not root.
USER 65532:65532
ENV ASSENT_LISTEN=0.0.0.0:8470
ENV ASSENT_URL=http://127.0.0.1:8470
EXPOSE 8470
ENTRYPOINT ["/usr/local/bin/assent"]
CMD ["serve"]
