# Tempo's per-tenant overrides, for classes.yaml and two-lifetimes.yaml. Its own configuration needs:
#
#   multitenancy_enabled: true
#   overrides:
#     per_tenant_override_config: /etc/tempo/tempo-overrides.yaml
#
# A tenant listed here takes nothing from `overrides.defaults`, so each states its rates.

overrides:
  evidence: &evidence
    compaction:
      block_retention: 9600h
    global:
      # Past this size Tempo drops a trace's spans, even some that it has acknowledged.
      # To read a trace of over 16 MiB, raise the gRPC message sizes of the queriers and frontend.
      max_bytes_per_trace: 50000000
    ingestion:
      rate_limit_bytes: 15000000
      burst_size_bytes: 20000000
      # Tempo cuts longer values, by default at 2,048. That is a list of 62 targets.
      max_attribute_bytes: 65536
  # The name of the only tenant, where `multitenancy_enabled` is off, as it may be for tempo.yaml.
  single-tenant: *evidence
  ordinary: &ordinary
    compaction:
      block_retention: 72h
    global:
      max_bytes_per_trace: 5000000
    ingestion:
      rate_limit_bytes: 15000000
      burst_size_bytes: 20000000
  # For classes.yaml. None may be shorter than its class's lifetime in the policy.
  a-ordinary: {<<: *ordinary, compaction: {block_retention: 168h}}
  a-routine: {<<: *evidence, compaction: {block_retention: 336h}}
  a-privileged: {<<: *evidence, compaction: {block_retention: 4320h}}
  a-violation: {<<: *evidence, compaction: {block_retention: 9600h}}
  b-ordinary: {<<: *ordinary, compaction: {block_retention: 72h}}
  b-routine: {<<: *evidence, compaction: {block_retention: 168h}}
  b-privileged: {<<: *evidence, compaction: {block_retention: 2160h}}
  b-violation: {<<: *evidence, compaction: {block_retention: 9600h}}
