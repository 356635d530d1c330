# For `promtool test rules`.
rule_files: [../../collector-config/alerts.yaml]
tests:
  - name: passes, and a violation of long ago, raise nothing
    interval: 1m
    input_series:
      - series: evidence_verdicts_total{evidence_verdict_result="pass"}
        values: 0+5x180
      - series: evidence_verdicts_total{evidence_verdict_result="violation",evidence_verdict_rule="denied_action"}
        values: 0 1x179
      - series: otelcol_evidence_evictions_total
        values: 0x180
    promql_expr_test:
      - expr: ALERTS
        eval_time: 3h
        exp_samples: []

  - name: the first violation pages, whether or not its series began at 0
    interval: 1m
    input_series:
      - series: evidence_verdicts_total{evidence_verdict_result="violation",evidence_verdict_rule="denied_action"}
        values: 0x30 1x5
      - series: evidence_verdicts_total{evidence_verdict_result="violation",evidence_verdict_rule="tenant_mismatch"}
        values: _x30 1x5
      - series: evidence_verdicts_total{evidence_verdict_result="quarantine",evidence_verdict_rule="missing_decision"}
        values: 0x30 1x5
    promql_expr_test:
      - expr: sum by (severity, evidence_verdict_rule) (ALERTS{alertstate="firing"})
        eval_time: 33m
        exp_samples:
          - {labels: '{severity="page",evidence_verdict_rule="denied_action"}', value: 1}
          - {labels: '{severity="page",evidence_verdict_rule="tenant_mismatch"}', value: 1}
          - {labels: '{severity="ticket",evidence_verdict_rule="missing_decision"}', value: 1}

  - name: failed scrapes page again only if the count rose meanwhile
    interval: 1m
    input_series:
      - series: evidence_verdicts_total{evidence_verdict_result="violation",evidence_verdict_rule="denied_action"}
        values: 0 1x98 stale 1x30
      - series: evidence_verdicts_total{evidence_verdict_result="quarantine",evidence_verdict_rule="missing_tool"}
        values: 0 1x48 stale 1x80
      - series: evidence_verdicts_total{evidence_verdict_result="violation",evidence_verdict_rule="target_mismatch"}
        values: 0 1x78 stale _x25 2x20
    promql_expr_test:
      - expr: sum by (evidence_verdict_rule) (ALERTS{alertstate="firing"})
        eval_time: 110m
        exp_samples:
          - {labels: '{evidence_verdict_rule="target_mismatch"}', value: 1}

  - name: a pipeline in trouble
    interval: 1m
    input_series:
      - series: otelcol_evidence_evictions
        values: 0+1x120
      - series: otelcol_exporter_send_failed_spans_total{exporter="kafka"}
        values: 0+1x120
      - series: otelcol_exporter_enqueue_failed_spans_total{exporter="kafka"}
        values: 0+1x120
      - series: otelcol_evidence_held_spans_dropped_total
        values: 0+1x120
      - series: otelcol_kafka_receiver_offset_lag{topic="evidence",partition="3"}
        values: 0+10000x120
    promql_expr_test:
      - expr: sum by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 2h
        exp_samples:
          - {labels: '{alertname="EvidenceSilent"}', value: 1}
          - {labels: '{alertname="EvidenceEvicted"}', value: 1}
          - {labels: '{alertname="EvidenceRunIncomplete"}', value: 1}
          - {labels: '{alertname="EvidenceNotDelivered"}', value: 1}
          - {labels: '{alertname="EvidenceValidatorBehind"}', value: 1}

  - name: the budget counts all classes of a tenant, across a restart, for one day
    interval: 10m
    input_series:
      - series: otelcol_evidence_stored_bytes_total{tenant="a",class="ordinary"}
        values: 0+50000000x100 0+50000000x43 2150000000x150
      - series: otelcol_evidence_stored_bytes_total{tenant="a",class="routine"}
        values: 0+50000000x144 7200000000x150
      - series: otelcol_evidence_stored_bytes{tenant="b",class="routine"}
        values: 0+50000000x294
      - series: otelcol_evidence_held_spans_dropped
        values: 0x294
    promql_expr_test:
      - expr: sum by (alertname, tenant) (ALERTS{alertname!="EvidenceSilent"})
        eval_time: 24h
        exp_samples:
          - {labels: '{alertname="EvidenceOverBudget",tenant="a"}', value: 1}
      - expr: ALERTS{alertname!="EvidenceSilent"}
        eval_time: 36h
        exp_samples: []
