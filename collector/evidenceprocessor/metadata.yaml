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
