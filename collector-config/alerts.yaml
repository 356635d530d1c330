# Prometheus rules. Scrape LISTEN_METRICS for the verdicts, and the Collector's own metrics for the
# rest. Those end in `_total` or not, as the Collector's telemetry settings say.
groups:
  - name: otel-evidence
    rules:
      # A series that first appears above 0, or that changed while it was not scraped, shows no
      # increase. The second half finds those by the last value that was seen, up to a day ago.
      - alert: EvidenceViolation
        expr: |
          sum by (evidence_verdict_rule) (
            increase(evidence_verdicts_total{evidence_verdict_result="violation"}[10m]) > 0
            or (
              evidence_verdicts_total{evidence_verdict_result="violation"} > 0
              unless evidence_verdicts_total == last_over_time(evidence_verdicts_total[1d] offset 10m)
            )
          )
        labels:
          severity: page
        annotations:
          summary: An agent broke the rule {{ $labels.evidence_verdict_rule }}.
          description: Search for spans with evidence.verdict.result=violation.

      # An unapproved call is a quarantine too, so one is enough.
      - alert: EvidenceQuarantine
        expr: |
          sum by (evidence_verdict_rule) (
            increase(evidence_verdicts_total{evidence_verdict_result="quarantine"}[1h]) > 0
            or (
              evidence_verdicts_total{evidence_verdict_result="quarantine"} > 0
              unless evidence_verdicts_total == last_over_time(evidence_verdicts_total[1d] offset 1h)
            )
          )
        labels:
          severity: ticket
        annotations:
          summary: Actions could not be judged, for {{ $labels.evidence_verdict_rule }}.
          description: Search for spans with evidence.verdict.result=quarantine.

      - alert: EvidenceSilent
        expr: absent(sum(increase(evidence_verdicts_total[1h])) > 0)
        for: 1h
        labels:
          severity: ticket
        annotations:
          summary: No action has had a verdict for hours.
          description: Unless the agents are idle, run `otel-evidence probe`.

      - alert: EvidenceEvicted
        expr: increase({__name__=~"(otelcol_)?evidence_evictions(_total)?"}[10m]) > 0
        labels:
          severity: ticket
        annotations:
          summary: A validator forgot actions before their verdicts were due.
          description: Raise max_bytes, or add validators.

      - alert: EvidenceNotDelivered
        expr: |
          increase({__name__=~"otelcol_exporter_send_failed_spans(_total)?"}[10m]) > 0
          or increase({__name__=~"otelcol_exporter_enqueue_failed_spans(_total)?"}[10m]) > 0
          or increase({__name__=~"otelcol_evidence_verdicts_dropped(_total)?"}[10m]) > 0
        labels:
          severity: ticket
        annotations:
          summary: A Collector could not pass spans on.
          description: Evidence or verdicts may be lost. Its log says why.

      - alert: EvidenceValidatorBehind
        expr: max by (topic, partition) ({__name__=~"otelcol_kafka_receiver_offset_lag(_ratio)?"}) > 100000
        for: 10m
        labels:
          severity: page
        annotations:
          summary: Partition {{ $labels.partition }} of {{ $labels.topic }} is not being judged in time.
          description: What Kafka deletes before a validator reads it gets no verdict.

      # Set your own budget here: the bytes of OTLP that one tenant may store in a day.
      - record: evidence:daily_budget_bytes
        expr: vector(10 * 2^30)

      - alert: EvidenceOverBudget
        expr: |
          sum by (tenant) (increase({__name__=~"otelcol_evidence_stored_bytes(_total)?"}[1d]))
          > scalar(evidence:daily_budget_bytes)
        labels:
          severity: ticket
        annotations:
          summary: The tenant "{{ $labels.tenant }}" stored {{ $value | humanize1024 }}B in a day.
          description: The dashboard shows which class has grown.

      - alert: EvidenceRunIncomplete
        expr: increase({__name__=~"otelcol_evidence_held_spans_dropped(_total)?"}[10m]) > 0
        labels:
          severity: ticket
        annotations:
          summary: A run may reach a long-lived store without its first spans.
          description: Give the processor more room, or mend the exporter that refuses the copies.
