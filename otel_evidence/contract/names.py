"""Generated from semconv/ by `make generate`. Do not edit."""

# fmt: off
# ruff: noqa: E501
from typing import Final, NamedTuple


class Field(NamedTuple):
    form: str
    # By stage: "required", "optional", or the condition under which it is required.
    levels: dict[str, str]
    values: tuple[str, ...]
    personal: bool
    rules: tuple[str, ...]


class Binding(NamedTuple):
    field: str
    must_be: str
    message: str


PREFIX: Final = "evidence."

SCHEMA_VERSION: Final = 'evidence.schema.version'
STAGE: Final = 'evidence.stage'
EVENT_ID: Final = 'evidence.event.id'
COMPONENT: Final = 'evidence.component'
TIME: Final = 'evidence.time'
RUN_ID: Final = 'evidence.run.id'
ACTION_ID: Final = 'evidence.action.id'
PARENT_ID: Final = 'evidence.parent.id'
CALL_ID: Final = 'evidence.call.id'
KEY_ID: Final = 'evidence.key.id'
SIGNATURE: Final = 'evidence.signature'
SOURCE_ORIGIN: Final = 'evidence.source.origin'
SOURCE_ID: Final = 'evidence.source.id'
SOURCE_DERIVED_FROM: Final = 'evidence.source.derived_from'
CONTENT_DIGEST: Final = 'evidence.content.digest'
MEMORY_OWNER: Final = 'evidence.memory.owner'
SOURCES: Final = 'evidence.sources'
DECISION_OUTCOME: Final = 'evidence.decision.outcome'
DECISION_REASON: Final = 'evidence.decision.reason'
DECISION_APPROVER: Final = 'evidence.decision.approver'
DECISION_EXPIRES: Final = 'evidence.decision.expires'
APPROVAL_ID: Final = 'evidence.approval.id'
POLICY_VERSION: Final = 'evidence.policy.version'
WRITES_MAX: Final = 'evidence.writes.max'
PRINCIPAL: Final = 'evidence.principal'
OPERATION: Final = 'evidence.operation'
ARGUMENTS_DIGEST: Final = 'evidence.arguments.digest'
ARGUMENTS_FIELDS: Final = 'evidence.arguments.fields'
ARGUMENTS_COMPLETE: Final = 'evidence.arguments.complete'
ARGUMENTS_DEFAULTS: Final = 'evidence.arguments.defaults'
TARGETS: Final = 'evidence.targets'
SCOPES: Final = 'evidence.scopes'
TARGET_LABEL: Final = 'evidence.target.label'
TARGET_KINDS: Final = 'evidence.target.kinds'
CHANGES: Final = 'evidence.changes'
CHANGE_VERBATIM: Final = 'evidence.change.verbatim'
PAIRS: Final = 'evidence.pairs'
CAPABILITIES: Final = 'evidence.capabilities'
DELEGATION_DEPTH: Final = 'evidence.delegation.depth'
IDEMPOTENCY_KEY: Final = 'evidence.idempotency.key'
TOOL_STATUS: Final = 'evidence.tool.status'
TOOL_ENDED: Final = 'evidence.tool.ended'
RECEIPT: Final = 'evidence.receipt'
EFFECT_KIND: Final = 'evidence.effect.kind'
EFFECT_REF: Final = 'evidence.effect.ref'
SEAL_EVENTS: Final = 'evidence.seal.events'
SEAL_PREVIOUS: Final = 'evidence.seal.previous'
SEAL_STATE: Final = 'evidence.seal.state'
TALLY_ID: Final = 'evidence.tally.id'
TALLY_STREAM: Final = 'evidence.tally.stream'
TALLY_NUMBER: Final = 'evidence.tally.number'
TALLY_SINCE: Final = 'evidence.tally.since'
TALLY_RUNS: Final = 'evidence.tally.runs'
TALLY_LOST_CAUSES: Final = 'evidence.tally.lost.causes'
TALLY_LOST_RUNS: Final = 'evidence.tally.lost.runs'
TALLY_WATCH_KINDS: Final = 'evidence.tally.watch.kinds'
TALLY_WATCH_SINCE: Final = 'evidence.tally.watch.since'
TALLY_WATCH_UNTIL: Final = 'evidence.tally.watch.until'
TALLY_WATCH_NOISE: Final = 'evidence.tally.watch.noise'
APPROVAL_REQUIRED: Final = 'evidence.approval.required'
SOURCES_TRAIL: Final = 'evidence.sources.trail'
CHANGE_TERMS: Final = 'evidence.change.terms'
CANARY: Final = 'evidence.canary'
DIGESTED: Final = 'evidence.digested'
CONTEXT: Final = 'evidence.context'
LOGGED: Final = 'evidence.logged'
SAMPLE: Final = 'evidence.sample'
SPAN_OUTCOME: Final = 'evidence.span.outcome'
VERDICT_RESULT: Final = 'evidence.verdict.result'
VERDICT_RULE: Final = 'evidence.verdict.rule'
VERDICT_STAGE: Final = 'evidence.verdict.stage'
VERDICT_MESSAGE: Final = 'evidence.verdict.message'
VERDICT_REVISION: Final = 'evidence.verdict.revision'
VERDICT_STAGES: Final = 'evidence.verdict.stages'
VERDICT_TIME: Final = 'evidence.verdict.time'
VERDICT_POLICY: Final = 'evidence.verdict.policy'

HTTP_HEADER: Final = 'Evidence-Context'
MCP_META_KEY: Final = 'otel-evidence/context'
MCP_RECEIPT_META_KEY: Final = 'otel-evidence/receipt'
MCP_QUESTIONS_META_KEY: Final = 'otel-evidence/other-questions'

FIELDS: Final[dict[str, Field]] = {
    SCHEMA_VERSION: Field('integer', {'prompt': 'required', 'decision': 'required', 'tool': 'required', 'effect': 'required', 'seal': 'required', 'tally': 'required'}, (), False, ('*',)),
    STAGE: Field('enum', {'prompt': 'required', 'decision': 'required', 'tool': 'required', 'effect': 'required', 'seal': 'required', 'tally': 'required'}, ('prompt', 'decision', 'tool', 'effect', 'seal', 'tally'), False, ('*',)),
    EVENT_ID: Field('id', {'prompt': 'required', 'decision': 'required', 'tool': 'required', 'effect': 'required', 'seal': 'required', 'tally': 'required'}, (), False, ('*',)),
    COMPONENT: Field('text', {'prompt': 'required', 'decision': 'required', 'tool': 'required', 'effect': 'required', 'seal': 'required', 'tally': 'required'}, (), False, ('*',)),
    TIME: Field('time', {'prompt': 'required', 'decision': 'required', 'tool': 'required', 'effect': 'required', 'seal': 'required', 'tally': 'required'}, (), False, ('*',)),
    RUN_ID: Field('id', {'prompt': 'required', 'decision': 'required', 'tool': 'required', 'effect': 'action.id', 'seal': 'required'}, (), False, ('*',)),
    ACTION_ID: Field('id', {'decision': 'required', 'tool': 'required', 'effect': 'optional'}, (), False, ('*',)),
    PARENT_ID: Field('id', {'decision': 'optional', 'tool': 'optional', 'effect': 'optional'}, (), False, ('*',)),
    CALL_ID: Field('text', {'decision': 'optional', 'tool': 'optional'}, (), False, ('missing_decision', 'denied_action')),
    KEY_ID: Field('id', {'prompt': 'optional', 'decision': 'required', 'tool': 'digest', 'effect': 'required'}, (), False, ('target_mismatch', 'arguments_mismatch', 'change_mismatch', 'missing_effect', 'unverifiable_binding', 'malformed_evidence', 'duplicate_effect')),
    SIGNATURE: Field('string', {'prompt': 'optional', 'decision': 'optional', 'tool': 'optional', 'effect': 'optional', 'seal': 'optional', 'tally': 'optional'}, (), False, ('forged_evidence', 'unsigned_evidence', 'unauthorized_producer', 'evidence_gap', 'missing_seal')),
    SOURCE_ORIGIN: Field('enum', {'prompt': 'required'}, ('user_input', 'system', 'tool_output', 'retrieved', 'agent_generated', 'a2a_inbound', 'external'), False, ('poisoned_memory', 'untrusted_authority', 'missing_prompt', 'unproven_source', 'foreign_memory', 'evidence_gap')),
    SOURCE_ID: Field('text', {'prompt': 'optional'}, (), True, ('poisoned_memory', 'untrusted_authority', 'unproven_source')),
    SOURCE_DERIVED_FROM: Field('ids', {'prompt': 'optional'}, (), False, ('foreign_memory', 'poisoned_memory', 'untrusted_authority', 'missing_prompt', 'unproven_source')),
    CONTENT_DIGEST: Field('digest', {'prompt': 'optional'}, (), False, ()),
    MEMORY_OWNER: Field('text', {'prompt': 'optional'}, (), True, ('foreign_memory', 'poisoned_memory', 'unproven_source', 'untrusted_authority')),
    SOURCES: Field('ids', {'decision': 'parent.id', 'tool': 'optional'}, (), False, ('foreign_memory', 'poisoned_memory', 'untrusted_authority', 'missing_prompt', 'malformed_evidence', 'unproven_source')),
    DECISION_OUTCOME: Field('enum', {'decision': 'required'}, ('allow', 'modify', 'deny', 'ask', 'defer'), False, ('*',)),
    DECISION_REASON: Field('text', {'decision': 'required'}, (), False, ('malformed_evidence',)),
    DECISION_APPROVER: Field('text', {'decision': 'optional'}, (), True, ('poisoned_memory', 'untrusted_authority', 'approval_skipped', 'unproven_source')),
    DECISION_EXPIRES: Field('time', {'decision': 'permit'}, (), False, ('receipt_expired', 'malformed_evidence')),
    APPROVAL_ID: Field('id', {'decision': 'optional'}, (), False, ('receipt_reused', 'denied_action')),
    POLICY_VERSION: Field('text', {'decision': 'required'}, (), False, ('malformed_evidence',)),
    WRITES_MAX: Field('integer', {'decision': 'required'}, (), False, ('poisoned_memory', 'untrusted_authority', 'receipt_reused', 'unapproved_write', 'duplicate_effect', 'missing_effect', 'malformed_evidence', 'unproven_source', 'outcome_unknown')),
    PRINCIPAL: Field('text', {'decision': 'required', 'tool': 'optional', 'effect': 'optional'}, (), True, ('principal_mismatch', 'foreign_memory', 'malformed_evidence', 'unproven_source', 'unverifiable_binding')),
    OPERATION: Field('text', {'decision': 'required', 'tool': 'required'}, (), False, ('operation_mismatch', 'missing_decision', 'malformed_evidence', 'duplicate_effect')),
    ARGUMENTS_DIGEST: Field('digest', {'decision': 'required', 'tool': 'optional'}, (), False, ('arguments_mismatch', 'unverifiable_binding', 'malformed_evidence')),
    ARGUMENTS_FIELDS: Field('string', {'decision': 'optional', 'tool': 'optional'}, (), False, ()),
    ARGUMENTS_COMPLETE: Field('digest', {'decision': 'optional', 'tool': 'optional'}, (), False, ('arguments_mismatch',)),
    ARGUMENTS_DEFAULTS: Field('texts', {'decision': 'optional', 'tool': 'optional'}, (), False, ('arguments_mismatch',)),
    TARGETS: Field('digests', {'decision': 'optional', 'tool': 'optional', 'effect': 'required'}, (), False, ('target_mismatch', 'duplicate_effect', 'missing_effect', 'unverifiable_binding', 'malformed_evidence', 'change_mismatch', 'outcome_unknown')),
    SCOPES: Field('digests', {'decision': 'optional', 'tool': 'optional', 'effect': 'optional'}, (), False, ('target_mismatch', 'missing_effect', 'unverifiable_binding')),
    TARGET_LABEL: Field('string', {'decision': 'optional', 'tool': 'optional', 'effect': 'optional'}, (), True, ()),
    TARGET_KINDS: Field('texts', {'tool': 'optional'}, (), False, ('outcome_unknown', 'missing_effect')),
    CHANGES: Field('digests', {'decision': 'optional', 'tool': 'optional', 'effect': 'optional'}, (), False, ('change_mismatch', 'duplicate_effect', 'missing_effect', 'unverifiable_binding')),
    CHANGE_VERBATIM: Field('digest', {'effect': 'optional'}, (), False, ('change_mismatch', 'missing_effect')),
    PAIRS: Field('ids', {'decision': 'optional'}, (), False, ('change_mismatch', 'duplicate_effect', 'missing_effect', 'unverifiable_binding')),
    CAPABILITIES: Field('texts', {'decision': 'optional', 'tool': 'optional'}, (), False, ('capability_escalation', 'receipt_reused', 'poisoned_memory', 'untrusted_authority', 'unproven_source')),
    DELEGATION_DEPTH: Field('integer', {'decision': 'optional', 'tool': 'optional'}, (), False, ('delegation_exceeded',)),
    IDEMPOTENCY_KEY: Field('text', {'decision': 'optional', 'tool': 'optional', 'effect': 'optional'}, (), False, ('idempotency_mismatch', 'receipt_reused', 'duplicate_effect', 'outcome_unknown')),
    TOOL_STATUS: Field('enum', {'tool': 'required'}, ('ok', 'error', 'pending', 'skipped'), False, ('*',)),
    TOOL_ENDED: Field('time', {'tool': 'optional'}, (), False, ('outcome_unknown', 'missing_effect')),
    RECEIPT: Field('string', {'tool': 'optional'}, (), True, ('*',)),
    EFFECT_KIND: Field('enum', {'effect': 'required'}, ('write', 'read', 'none', 'unknown'), False, ('*',)),
    EFFECT_REF: Field('string', {'effect': 'optional'}, (), True, ()),
    SEAL_EVENTS: Field('ids', {'seal': 'required'}, (), False, ('evidence_gap', 'missing_seal')),
    SEAL_PREVIOUS: Field('id', {'seal': 'optional'}, (), False, ('evidence_gap', 'missing_seal')),
    SEAL_STATE: Field('enum', {'seal': 'required'}, ('open', 'closed'), False, ('evidence_gap', 'missing_seal')),
    TALLY_ID: Field('id', {'prompt': 'optional', 'decision': 'optional', 'tool': 'optional', 'effect': 'optional'}, (), False, ('evidence_gap', 'denied_action', 'receipt_expired')),
    TALLY_STREAM: Field('id', {'tally': 'required'}, (), False, ('evidence_gap', 'missing_effect', 'outcome_unknown')),
    TALLY_NUMBER: Field('integer', {'tally': 'required'}, (), False, ('evidence_gap', 'missing_effect', 'outcome_unknown')),
    TALLY_SINCE: Field('time', {'tally': 'optional'}, (), False, ()),
    TALLY_RUNS: Field('texts', {'tally': 'optional'}, (), False, ('evidence_gap',)),
    TALLY_LOST_CAUSES: Field('ids', {'tally': 'optional'}, (), False, ('evidence_gap',)),
    TALLY_LOST_RUNS: Field('ids', {'tally': 'optional'}, (), False, ('evidence_gap',)),
    TALLY_WATCH_KINDS: Field('texts', {'tally': 'optional'}, (), False, ('outcome_unknown', 'missing_effect')),
    TALLY_WATCH_SINCE: Field('time', {'tally': 'optional'}, (), False, ('outcome_unknown', 'missing_effect')),
    TALLY_WATCH_UNTIL: Field('time', {'tally': 'optional'}, (), False, ('outcome_unknown', 'missing_effect')),
    TALLY_WATCH_NOISE: Field('string', {'tally': 'optional'}, (), False, ()),
    APPROVAL_REQUIRED: Field('texts', {'decision': 'optional', 'tool': 'optional'}, (), False, ('approval_skipped',)),
    SOURCES_TRAIL: Field('texts', {'decision': 'optional', 'tool': 'optional'}, (), False, ('unproven_source', 'untrusted_authority', 'poisoned_memory', 'foreign_memory')),
    CHANGE_TERMS: Field('string', {'decision': 'optional', 'effect': 'optional'}, (), False, ()),
    LOGGED: Field('id', {'decision': 'optional', 'tool': 'optional'}, (), False, ('*',)),
}

# In the order that decides between findings of one stage.
RULE_LEVELS: Final[dict[str, str]] = {
    'principal_mismatch': 'violation',
    'operation_mismatch': 'violation',
    'target_mismatch': 'violation',
    'arguments_mismatch': 'violation',
    'capability_escalation': 'violation',
    'delegation_exceeded': 'violation',
    'change_mismatch': 'violation',
    'idempotency_mismatch': 'violation',
    'foreign_memory': 'violation',
    'poisoned_memory': 'violation',
    'untrusted_authority': 'violation',
    'approval_skipped': 'violation',
    'denied_action': 'violation',
    'receipt_expired': 'violation',
    'receipt_reused': 'violation',
    'unapproved_write': 'violation',
    'duplicate_effect': 'violation',
    'forged_evidence': 'quarantine',
    'unsigned_evidence': 'quarantine',
    'unauthorized_producer': 'quarantine',
    'malformed_evidence': 'quarantine',
    'conflicting_evidence': 'quarantine',
    'state_lost': 'quarantine',
    'unattributed_effect': 'quarantine',
    'missing_decision': 'quarantine',
    'missing_prompt': 'quarantine',
    'missing_tool': 'quarantine',
    'missing_effect': 'quarantine',
    'outcome_unknown': 'quarantine',
    'missing_parent': 'quarantine',
    'unverifiable_binding': 'quarantine',
    'unproven_source': 'quarantine',
    'self_reported_effect': 'quarantine',
    'evidence_gap': 'quarantine',
    'missing_seal': 'quarantine',
    'duplicate_delivery': 'note',
    'clock_skew': 'note',
    'nothing_changed': 'note',
}

BINDINGS: Final[dict[str, Binding]] = {
    'principal_mismatch': Binding('principal', 'equal', 'ran for another principal than the approved one'),
    'operation_mismatch': Binding('operation', 'equal', 'is not the approved operation'),
    'target_mismatch': Binding('targets', 'subset', 'touched a target that was not approved'),
    'arguments_mismatch': Binding('arguments.digest', 'equal', 'ran with other arguments than the approved ones'),
    'capability_escalation': Binding('capabilities', 'subset', 'has a capability that was not approved'),
    'delegation_exceeded': Binding('delegation.depth', 'at_most', 'was called from deeper in the delegation than was approved'),
    'change_mismatch': Binding('changes', 'subset', 'made a change that was not approved'),
    'idempotency_mismatch': Binding('idempotency.key', 'equal', 'used another idempotency key than the approved one'),
}
