display_name: Evidence Processor
type: evidence

status:
  class: processor
  stability:
    beta: [traces, logs]

telemetry:
  metrics:
    evidence_evictions:
      enabled: true
      description: Actions forgotten before their verdict was due.
      stability: beta
      unit: "{action}"
      sum: {value_type: int, monotonic: true, async: true}
    evidence_state_size:
      enabled: true
      description: An estimate of the state's size.
      stability: beta
      unit: By
      gauge: {value_type: int, async: true}
    evidence_verdicts:
      enabled: true
      description: Verdicts reached, corrections included.
      stability: beta
      unit: "{verdict}"
      sum: {value_type: int, monotonic: true}
    evidence_verdicts_dropped:
      enabled: true
      description: Verdicts that the next component never took.
      stability: beta
      unit: "{verdict}"
      sum: {value_type: int, monotonic: true}
    evidence_held_bytes:
      enabled: true
      description: An estimate of what is held in case its run rises.
      stability: beta
      unit: By
      gauge: {value_type: int, async: true}
    evidence_held_spans_dropped:
      enabled: true
      description: Held spans that had to go early, or whose copies were refused for good.
      stability: beta
      unit: "{span}"
      sum: {value_type: int, monotonic: true, async: true}
    evidence_late_spans:
      enabled: true
      description: Evidence that came more than `wait` or `retain` after its end.
      stability: beta
      unit: "{span}"
      sum: {value_type: int, monotonic: true}
    evidence_stored_bytes:
      enabled: true
      description: OTLP bytes of the spans that were passed on.
      stability: beta
      unit: By
      sum: {value_type: int, monotonic: true}
    evidence_stripped_bytes:
      enabled: true
      description: OTLP bytes that were stripped from them.
      stability: beta
      unit: By
      sum: {value_type: int, monotonic: true}
