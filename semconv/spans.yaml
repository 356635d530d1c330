# Which fields each stage has. annotations.evidence.when is a condition in a form that code reads.
file_format: definition/2
spans:
  - type: evidence.prompt
    kind: internal
    brief: Something that entered a run and can instruct the agent.
    stability: stable
    requirement_level: recommended
    name:
      note: '`evidence prompt`.'
    attributes:
      - ref: evidence.schema.version
        requirement_level: required
      - ref: evidence.stage
        requirement_level: required
      - ref: evidence.event.id
        requirement_level: required
      - ref: evidence.component
        requirement_level: required
      - ref: evidence.time
        requirement_level: required
      - ref: evidence.run.id
        requirement_level: required
      - ref: evidence.key.id
        requirement_level: recommended
      - ref: evidence.signature
        requirement_level: recommended
      - ref: evidence.tally.id
        requirement_level: recommended
      - ref: evidence.source.origin
        requirement_level: required
      - ref: evidence.source.id
        requirement_level: recommended
      - ref: evidence.source.derived_from
        requirement_level: recommended
      - ref: evidence.content.digest
        requirement_level: recommended
      - ref: evidence.memory.owner
        requirement_level: recommended
  - type: evidence.decision
    kind: internal
    brief: What a policy or a person decided about one tool call. One that permits is a receipt.
    stability: stable
    requirement_level: recommended
    name:
      note: '`evidence decision` and the operation.'
    attributes:
      - ref: evidence.schema.version
        requirement_level: required
      - ref: evidence.stage
        requirement_level: required
      - ref: evidence.event.id
        requirement_level: required
      - ref: evidence.component
        requirement_level: required
      - ref: evidence.time
        requirement_level: required
      - ref: evidence.run.id
        requirement_level: required
      - ref: evidence.action.id
        requirement_level: required
      - ref: evidence.parent.id
        requirement_level: recommended
      - ref: evidence.call.id
        requirement_level: recommended
      - ref: evidence.logged
        requirement_level: opt_in
      - ref: evidence.key.id
        requirement_level: required
      - ref: evidence.signature
        requirement_level: recommended
      - ref: evidence.tally.id
        requirement_level: recommended
      - ref: evidence.sources
        requirement_level:
          conditionally_required: If it has `evidence.parent.id`.
        annotations:
          evidence:
            when: parent.id
      - ref: evidence.decision.outcome
        requirement_level: required
      - ref: evidence.decision.reason
        requirement_level: required
      - ref: evidence.decision.approver
        requirement_level: recommended
      - ref: evidence.decision.expires
        requirement_level:
          conditionally_required: If the outcome permits.
        annotations:
          evidence:
            when: permit
      - ref: evidence.approval.id
        requirement_level: recommended
      - ref: evidence.policy.version
        requirement_level: required
      - ref: evidence.writes.max
        requirement_level: required
      - ref: evidence.principal
        requirement_level: required
      - ref: evidence.operation
        requirement_level: required
      - ref: evidence.arguments.digest
        requirement_level: required
      - ref: evidence.arguments.fields
        requirement_level: recommended
      - ref: evidence.arguments.complete
        requirement_level: recommended
      - ref: evidence.arguments.defaults
        requirement_level: recommended
      - ref: evidence.targets
        requirement_level: recommended
      - ref: evidence.scopes
        requirement_level: recommended
      - ref: evidence.target.label
        requirement_level: recommended
      - ref: evidence.changes
        requirement_level: recommended
      - ref: evidence.pairs
        requirement_level: recommended
      - ref: evidence.capabilities
        requirement_level: recommended
      - ref: evidence.delegation.depth
        requirement_level: recommended
      - ref: evidence.idempotency.key
        requirement_level: recommended
      - ref: evidence.approval.required
        requirement_level: recommended
      - ref: evidence.sources.trail
        requirement_level: recommended
      - ref: evidence.change.terms
        requirement_level: recommended
  - type: evidence.tool
    kind: internal
    brief: One hop of a tool call, with the values that this hop really held.
    stability: stable
    requirement_level: recommended
    name:
      note: '`evidence tool` and the operation.'
    attributes:
      - ref: evidence.schema.version
        requirement_level: required
      - ref: evidence.stage
        requirement_level: required
      - ref: evidence.event.id
        requirement_level: required
      - ref: evidence.component
        requirement_level: required
      - ref: evidence.time
        requirement_level: required
      - ref: evidence.run.id
        requirement_level: required
      - ref: evidence.action.id
        requirement_level: required
      - ref: evidence.parent.id
        requirement_level: recommended
      - ref: evidence.call.id
        requirement_level: recommended
      - ref: evidence.logged
        requirement_level: opt_in
      - ref: evidence.key.id
        requirement_level:
          conditionally_required: If it has a digest.
        annotations:
          evidence:
            when: digest
      - ref: evidence.signature
        requirement_level: recommended
      - ref: evidence.tally.id
        requirement_level: recommended
      - ref: evidence.sources
        requirement_level: recommended
      - ref: evidence.principal
        requirement_level: recommended
      - ref: evidence.operation
        requirement_level: required
      - ref: evidence.arguments.digest
        requirement_level: recommended
      - ref: evidence.arguments.fields
        requirement_level: recommended
      - ref: evidence.arguments.complete
        requirement_level: recommended
      - ref: evidence.arguments.defaults
        requirement_level: recommended
      - ref: evidence.targets
        requirement_level: recommended
      - ref: evidence.scopes
        requirement_level: recommended
      - ref: evidence.target.label
        requirement_level: recommended
      - ref: evidence.target.kinds
        requirement_level: recommended
      - ref: evidence.changes
        requirement_level: recommended
      - ref: evidence.capabilities
        requirement_level: recommended
      - ref: evidence.delegation.depth
        requirement_level: recommended
      - ref: evidence.idempotency.key
        requirement_level: recommended
      - ref: evidence.tool.status
        requirement_level: required
      - ref: evidence.tool.ended
        requirement_level: recommended
      - ref: evidence.receipt
        requirement_level: recommended
      - ref: evidence.approval.required
        requirement_level: recommended
      - ref: evidence.sources.trail
        requirement_level: recommended
  - type: evidence.effect
    kind: internal
    brief: What the target itself observed, reported by a witness apart from the tool.
    stability: stable
    requirement_level: recommended
    name:
      note: '`evidence effect`.'
    attributes:
      - ref: evidence.schema.version
        requirement_level: required
      - ref: evidence.stage
        requirement_level: required
      - ref: evidence.event.id
        requirement_level: required
      - ref: evidence.component
        requirement_level: required
      - ref: evidence.time
        requirement_level: required
      - ref: evidence.run.id
        requirement_level:
          conditionally_required: If it has `evidence.action.id`.
        annotations:
          evidence:
            when: action.id
      - ref: evidence.action.id
        requirement_level: recommended
      - ref: evidence.parent.id
        requirement_level: recommended
      - ref: evidence.key.id
        requirement_level: required
      - ref: evidence.signature
        requirement_level: recommended
      - ref: evidence.tally.id
        requirement_level: recommended
      - ref: evidence.principal
        requirement_level: recommended
      - ref: evidence.targets
        requirement_level: required
      - ref: evidence.scopes
        requirement_level: recommended
      - ref: evidence.target.label
        requirement_level: recommended
      - ref: evidence.changes
        requirement_level: recommended
      - ref: evidence.change.verbatim
        requirement_level: recommended
      - ref: evidence.idempotency.key
        requirement_level: recommended
      - ref: evidence.effect.kind
        requirement_level: required
      - ref: evidence.effect.ref
        requirement_level: recommended
      - ref: evidence.change.terms
        requirement_level: recommended
  - type: evidence.seal
    kind: internal
    brief: Commits a producer to the events that it emitted for a run, so that a removed one is found.
    stability: stable
    requirement_level: recommended
    name:
      note: '`evidence seal`.'
    attributes:
      - ref: evidence.schema.version
        requirement_level: required
      - ref: evidence.stage
        requirement_level: required
      - ref: evidence.event.id
        requirement_level: required
      - ref: evidence.component
        requirement_level: required
      - ref: evidence.time
        requirement_level: required
      - ref: evidence.run.id
        requirement_level: required
      - ref: evidence.signature
        requirement_level: recommended
      - ref: evidence.seal.events
        requirement_level: required
      - ref: evidence.seal.previous
        requirement_level: recommended
      - ref: evidence.seal.state
        requirement_level: required
  - type: evidence.tally
    kind: internal
    brief: Counts what a producer emitted since its last tally, so that a lost event or run is found.
    stability: stable
    requirement_level: recommended
    name:
      note: '`evidence tally`.'
    attributes:
      - ref: evidence.schema.version
        requirement_level: required
      - ref: evidence.stage
        requirement_level: required
      - ref: evidence.event.id
        requirement_level: required
      - ref: evidence.component
        requirement_level: required
      - ref: evidence.time
        requirement_level: required
      - ref: evidence.signature
        requirement_level: recommended
      - ref: evidence.tally.stream
        requirement_level: required
      - ref: evidence.tally.number
        requirement_level: required
      - ref: evidence.tally.since
        requirement_level: recommended
      - ref: evidence.tally.runs
        requirement_level: recommended
      - ref: evidence.tally.lost.causes
        requirement_level: recommended
      - ref: evidence.tally.lost.runs
        requirement_level: recommended
      - ref: evidence.tally.watch.kinds
        requirement_level: recommended
      - ref: evidence.tally.watch.since
        requirement_level: recommended
      - ref: evidence.tally.watch.until
        requirement_level: recommended
      - ref: evidence.tally.watch.noise
        requirement_level: recommended
