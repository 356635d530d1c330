# From the repository's root: docker build -f collector/Dockerfile -t otelcol-evidence:0.1.0 .
FROM golang:1.26 AS build
COPY collector /src
RUN make -C /src build && mkdir /state

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /src/build/otelcol-evidence /otelcol-evidence
COPY --from=build --chown=10001:10001 /state /var/lib/otelcol
COPY collector-config /etc/otelcol-evidence
USER 10001:10001
ENV LISTEN_GRPC=0.0.0.0:4317
ENV LISTEN_HTTP=0.0.0.0:4318
ENV LISTEN_METRICS=0.0.0.0:8889
ENV LISTEN_HEALTH=0.0.0.0:13133
ENV OWN_METRICS_HOST=0.0.0.0
EXPOSE 4317 4318 8888 8889 13133
VOLUME /var/lib/otelcol
ENTRYPOINT ["/otelcol-evidence"]
CMD ["--config=/etc/otelcol-evidence/jaeger.yaml"]
