# Untested: no container engine has built this file. Its steps have been run in a plain Debian root.

FROM debian:12-slim AS build
WORKDIR /src
# The packages first, so that a change to the source does not install them again.
COPY scripts/install-packages scripts/packages.txt scripts/
RUN scripts/install-packages build package
COPY . .
RUN scripts/package

FROM debian:12-slim
RUN --mount=from=build,source=/src/build/package,target=/package \
    apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates tzdata /package/millrace_*.deb \
    && rm -rf /var/lib/apt/lists/* \
    && install -d -o 65534 -g 65534 /var/lib/millrace
# The slim image drops /usr/share/doc.
COPY --from=build /src/LICENSE /src/build/release/third-party-licenses.txt /usr/share/millrace/

USER 65534:65534
WORKDIR /var/lib/millrace
VOLUME /var/lib/millrace
EXPOSE 9201
ENTRYPOINT ["millrace"]
CMD ["serve", "--web.listen-address=:9201", "--storage.tsdb.path=/var/lib/millrace"]
