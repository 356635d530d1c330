# Values for the chart open-telemetry/opentelemetry-collector, with the image of collector/Dockerfile.
# It needs the Secret `evidence-tokens` with the key `tokens`, and the ConfigMap `evidence-policy`
# with the key `policy.toml`. Only the Collector's `validate` has tried these arguments and variables.

# A whole run must reach one validator, whose state must outlive its pod.
mode: statefulset
replicaCount: 1

image:
  repository: otelcol-evidence
  tag: 0.1.0

# The image has the shipped configurations, so the chart writes none.
configMap:
  create: false
command:
  name: otelcol-evidence
  extraArgs:
    - --config=/etc/otelcol-evidence/jaeger.yaml
    - --config=/etc/otelcol-evidence/fleet/overlay.yaml

extraEnvs:
  - {name: JAEGER_URL, value: "http://jaeger:4318"}
  - {name: EVIDENCE_POLICY, value: /etc/otelcol-policy/policy.toml}
  - {name: TOKEN_FILE, value: /etc/otelcol-tokens/tokens}
  - {name: STORAGE_DIRECTORY, value: /var/lib/otelcol}
  - {name: MEMORY_LIMIT_MIB, value: "1024"}

resources:
  requests: {cpu: 500m, memory: 1280Mi}
  limits: {memory: 1280Mi}

ports:
  metrics: {enabled: true}
  verdicts: {enabled: true, containerPort: 8889, servicePort: 8889, protocol: TCP}
  jaeger-compact: {enabled: false}
  jaeger-grpc: {enabled: false}
  jaeger-thrift: {enabled: false}
  zipkin: {enabled: false}

podSecurityContext: {runAsNonRoot: true, fsGroup: 10001}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}

statefulset:
  volumeClaimTemplates:
    - metadata: {name: state}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 10Gi}
extraVolumes:
  - {name: tokens, secret: {secretName: evidence-tokens}}
  - {name: policy, configMap: {name: evidence-policy}}
extraVolumeMounts:
  - {name: state, mountPath: /var/lib/otelcol}
  - {name: tokens, mountPath: /etc/otelcol-tokens, readOnly: true}
  - {name: policy, mountPath: /etc/otelcol-policy, readOnly: true}
