# Judges a share of what first-tier.yaml puts on Kafka. Run as many as the topic has partitions,
# or fewer. It keeps only its unsent verdicts on disk, because Kafka holds the evidence.
#
# - When one is killed, its partitions are read again from the last rebalance, or from the oldest
#   message, once it is back or its session has timed out.
# - When one stops, or gives partitions to one that joins, its open actions there are `state_lost`.
#   The next owner's verdicts follow. Each validator counts its revisions from 1.
# - One that starts in the middle of a partition gives `state_lost` to the actions that began within
#   the clock skew of its first message, or that need something earlier. A violation stays one.

receivers:
  kafka:
    brokers: ["${env:KAFKA_BROKER:-kafka:9092}"]
    traces:
      topics: ["${env:KAFKA_TOPIC:-evidence}"]
    group_id: ${env:KAFKA_TOPIC:-evidence}-validators
    # A name that outlives a restart, such as a StatefulSet's pod name. A validator that is back
    # within the timeout gets its own partitions again, and the others notice nothing.
    group_instance_id: ${env:VALIDATOR_NAME}
    session_timeout: ${env:KAFKA_SESSION_TIMEOUT:-60s}
    heartbeat_interval: 1s
    # After a crash, the next owner reads the partition again from the last rebalance.
    # `enable: false` would commit after every fetch.
    initial_offset: earliest
    autocommit:
      interval: 87600h
    # A rebalance commits all that has been marked. With these, `hold_kafka_commits` can keep a
    # message unmarked until its verdicts are out, while later ones go on.
    partition_processing:
      independent: true
      max_in_flight:
        records: 3
        bytes: ${env:EVIDENCE_MAX_BYTES:-1073741824}
        window: cross_fetch
    message_marking:
      after: true
      on_permanent_error: true
    error_backoff:
      enabled: true
      initial_interval: 1s
      max_interval: 30s
      multiplier: 2
      max_elapsed_time: 0

processors:
  evidence:
    policy: ${env:EVIDENCE_POLICY:-}
    wait: ${env:EVIDENCE_WAIT:-30s}
    retain: ${env:EVIDENCE_RETAIN:-1h}
    max_bytes: ${env:EVIDENCE_MAX_BYTES:-1073741824}
    # The receiver commits at every rebalance, and nobody would judge what was committed before a
    # crash. It keeps uncommitted messages in memory, so past half of `max_bytes` the oldest go.
    hold_kafka_commits: true
  # The first tier has stored the rest.
  filter/drop_all_but_verdicts:
    trace_conditions:
      - span.attributes["evidence.verdict.result"] == nil

connectors:
  # Counts the processor's verdicts for alerts.yaml.
  evidence:
    judge: false

exporters:
  otlp_http/jaeger:
    endpoint: ${env:JAEGER_URL:-http://jaeger:4318}
    # Once this is full, the validator stops reading from Kafka.
    sending_queue:
      storage: file_storage
      sizer: items
      queue_size: 500000
    retry_on_failure:
      max_elapsed_time: 0
  prometheus:
    endpoint: ${env:LISTEN_METRICS:-localhost:8889}

extensions:
  file_storage:
    directory: ${env:STORAGE_DIRECTORY:-/var/lib/otelcol}
    create_directory: true
    fsync: true
    # A queue's file keeps the bytes of what it has sent until it is compacted.
    compaction:
      directory: ${env:STORAGE_DIRECTORY:-/var/lib/otelcol}
      on_rebound: true
      check_interval: ${env:COMPACTION_INTERVAL:-5m}
      rebound_needed_threshold_mib: 0
      rebound_trigger_threshold_mib: 16
      cleanup_on_start: true

service:
  extensions: [file_storage]
  pipelines:
    traces:
      receivers: [kafka]
      processors: [evidence, filter/drop_all_but_verdicts]
      exporters: [otlp_http/jaeger, evidence]
    metrics:
      receivers: [evidence]
      exporters: [prometheus]
