# The fields of events, seals and tallies. Under annotations.evidence:
#   form      how a value is checked and normalized
#   personal  whether it can identify a person
#   rules     the rules that judge differently without it; "*" is every rule
# Add new fields and rules at the end of their lists: the Collector's store keeps their positions.
file_format: definition/2
attributes:
  - key: evidence.schema.version
    type: int
    brief: The version of the contract, which is 1.
    stability: stable
    examples: [1]
    annotations:
      evidence:
        form: integer
        personal: false
        rules: ['*']
  - key: evidence.stage
    type:
      members:
        - id: prompt
          value: prompt
          brief: What came in.
          stability: stable
        - id: decision
          value: decision
          brief: What was approved or withheld.
          stability: stable
        - id: tool
          value: tool
          brief: What was sent or executed.
          stability: stable
        - id: effect
          value: effect
          brief: What the target itself observed.
          stability: stable
        - id: seal
          value: seal
          brief: A producer's commitment to the events that it emitted. Not an event.
          stability: stable
        - id: tally
          value: tally
          brief: A producer's count of the events that it emitted or lost. Not an event.
          stability: stable
    brief: The link of the chain that this span reports.
    stability: stable
    annotations:
      evidence:
        form: enum
        personal: false
        rules: ['*']
  - key: evidence.event.id
    type: string
    brief: Names the event, and is the same on every redelivery.
    stability: stable
    annotations:
      evidence:
        form: id
        personal: false
        rules: ['*']
  - key: evidence.component
    type: string
    brief: Who reports it.
    stability: stable
    examples: [billing-agent]
    annotations:
      evidence:
        form: text
        personal: false
        rules: ['*']
  - key: evidence.time
    type: int
    brief: When it happened. For a tool, its start.
    stability: stable
    examples: [1790000000000000]
    annotations:
      evidence:
        form: time
        personal: false
        rules: ['*']
  - key: evidence.run.id
    type: string
    brief: The task or conversation. Pipelines partition by it.
    stability: stable
    annotations:
      evidence:
        form: id
        personal: false
        rules: ['*']
  - key: evidence.action.id
    type: string
    brief: The tool call. A tool called with no receipt mints its own.
    stability: stable
    annotations:
      evidence:
        form: id
        personal: false
        rules: ['*']
  - key: evidence.parent.id
    type: string
    brief: The event that this one follows from. For a decision, the prompt that instructed it.
    stability: stable
    annotations:
      evidence:
        form: id
        personal: false
        rules: ['*']
  - key: evidence.call.id
    type: string
    brief: The framework's id for the tool call, which ties the framework's own spans to the action.
    stability: stable
    examples: [call_a1]
    annotations:
      evidence:
        form: text
        personal: false
        rules: [missing_decision, denied_action]
  - key: evidence.key.id
    type: string
    brief: The key that made the digests.
    stability: stable
    examples: [5e1f07ab]
    annotations:
      evidence:
        form: id
        personal: false
        rules: [target_mismatch, arguments_mismatch, change_mismatch, missing_effect, unverifiable_binding,
          malformed_evidence, duplicate_effect]
  - key: evidence.signature
    type: string
    brief: '`algorithm:key name:base64`, over the canonical JSON of the other `evidence.*` attributes,
      normalized.'
    stability: stable
    annotations:
      evidence:
        form: string
        personal: false
        rules: [forged_evidence, unsigned_evidence, unauthorized_producer, evidence_gap, missing_seal]
  - key: evidence.source.origin
    type:
      members:
        - id: user_input
          value: user_input
          brief: The principal typed or said it.
          stability: stable
        - id: system
          value: system
          brief: The application wrote it.
          stability: stable
        - id: tool_output
          value: tool_output
          brief: A tool returned it.
          stability: stable
        - id: retrieved
          value: retrieved
          brief: It came from a search or a store.
          stability: stable
        - id: agent_generated
          value: agent_generated
          brief: A model wrote it.
          stability: stable
        - id: a2a_inbound
          value: a2a_inbound
          brief: Another agent sent it.
          stability: stable
        - id: external
          value: external
          brief: It came from anywhere else.
          stability: stable
    brief: The kind of place that the prompt came from.
    stability: stable
    annotations:
      evidence:
        form: enum
        personal: false
        rules: [poisoned_memory, untrusted_authority, missing_prompt, unproven_source, foreign_memory,
          evidence_gap]
  - key: evidence.source.id
    type: string
    brief: Where the prompt came from.
    stability: stable
    examples: ['crm:contacts']
    annotations:
      evidence:
        form: text
        personal: true
        rules: [poisoned_memory, untrusted_authority, unproven_source]
  - key: evidence.source.derived_from
    type: string
    brief: 'The lineage: earlier prompts that this one was made from.'
    stability: stable
    annotations:
      evidence:
        form: ids
        personal: false
        rules: [foreign_memory, poisoned_memory, untrusted_authority, missing_prompt, unproven_source]
  - key: evidence.content.digest
    type: string
    brief: The digest of the prompt's content.
    stability: stable
    annotations:
      evidence:
        form: digest
        personal: false
        rules: []
  - key: evidence.memory.owner
    type: string
    brief: Marks a read from memory, and says whose it is. Its origin is the least trusted of those
      that it was made from.
    stability: stable
    examples: ['user:17']
    annotations:
      evidence:
        form: text
        personal: true
        rules: [foreign_memory, poisoned_memory, unproven_source, untrusted_authority]
  - key: evidence.sources
    type: string
    brief: The parent, and the prompts that chose the call's targets or other controlling arguments.
    stability: stable
    annotations:
      evidence:
        form: ids
        personal: false
        rules: [foreign_memory, poisoned_memory, untrusted_authority, missing_prompt, malformed_evidence, unproven_source]
  - key: evidence.decision.outcome
    type:
      members:
        - id: allow
          value: allow
          brief: Permits the call.
          stability: stable
        - id: modify
          value: modify
          brief: Permits the call, with the modified values.
          stability: stable
        - id: deny
          value: deny
          brief: Withholds for good.
          stability: stable
        - id: ask
          value: ask
          brief: Withholds until a person answers.
          stability: stable
        - id: defer
          value: defer
          brief: Withholds until more is known.
          stability: stable
    brief: What was decided.
    stability: stable
    annotations:
      evidence:
        form: enum
        personal: false
        rules: ['*']
  - key: evidence.decision.reason
    type: string
    brief: A short code for why.
    stability: stable
    examples: [under_limit]
    annotations:
      evidence:
        form: text
        personal: false
        rules: [malformed_evidence]
  - key: evidence.decision.approver
    type: string
    brief: The person who approved this very call.
    stability: stable
    examples: ['user:17']
    annotations:
      evidence:
        form: text
        personal: true
        rules: [poisoned_memory, untrusted_authority, approval_skipped, unproven_source]
  - key: evidence.decision.expires
    type: int
    brief: When the receipt stops permitting.
    stability: stable
    examples: [1790000300000000]
    annotations:
      evidence:
        form: time
        personal: false
        rules: [receipt_expired, malformed_evidence]
  - key: evidence.approval.id
    type: string
    brief: On a decision that answers, renews or replaces an unused one, the event id of the first of
      them. All of them together permit one successful call. A decision that overrides a deny names that.
    stability: stable
    annotations:
      evidence:
        form: id
        personal: false
        rules: [receipt_reused, denied_action]
  - key: evidence.policy.version
    type: string
    brief: The version of the policy that decided.
    stability: stable
    examples: [2026-01]
    annotations:
      evidence:
        form: text
        personal: false
        rules: [malformed_evidence]
  - key: evidence.writes.max
    type: int
    brief: 'The writes approved per target: 1 as a rule, 0 for read-only.'
    stability: stable
    examples: [1]
    annotations:
      evidence:
        form: integer
        personal: false
        rules: [poisoned_memory, untrusted_authority, receipt_reused, unapproved_write, duplicate_effect,
          missing_effect, malformed_evidence, unproven_source, outcome_unknown]
  - key: evidence.principal
    type: string
    brief: 'On whose behalf: a stable, opaque identifier.'
    stability: stable
    examples: ['user:17']
    annotations:
      evidence:
        form: text
        personal: true
        rules: [principal_mismatch, foreign_memory, malformed_evidence, unproven_source, unverifiable_binding]
  - key: evidence.operation
    type: string
    brief: The tool's name where it runs, without a framework's prefix.
    stability: stable
    examples: [transfer]
    annotations:
      evidence:
        form: text
        personal: false
        rules: [operation_mismatch, missing_decision, malformed_evidence, duplicate_effect]
  - key: evidence.arguments.digest
    type: string
    brief: The digest of the arguments as the caller sent them, before defaults and coercion.
    stability: stable
    annotations:
      evidence:
        form: digest
        personal: false
        rules: [arguments_mismatch, unverifiable_binding, malformed_evidence]
  - key: evidence.arguments.fields
    type: string
    brief: A list of `name=` plus 8 hex digits, keyed, so that a report can name the argument that
      changed. Never judged.
    note: |
      Each item is `name=` and the first 8 hex digits of the `arguments` digest of `{name: value}`.
      It lists the first 16 arguments whose names are identifiers.
    stability: stable
    examples: ['cents=1f0c22ab,to=9d41e6c0']
    annotations:
      evidence:
        form: string
        personal: false
        rules: []
  - key: evidence.arguments.complete
    type: string
    brief: The digest of the arguments together with the known defaults of those left out. It is
      absent if no default applies.
    stability: stable
    annotations:
      evidence:
        form: digest
        personal: false
        rules: [arguments_mismatch]
  - key: evidence.arguments.defaults
    type: string
    brief: Each default that applies, as `name=` plus 8 hex digits, keyed.
    note: |
      An argument that is left out, and whose default is known, is listed as in `arguments.fields`.
      The name of a duration, a set or bytes ends in `.python` here, since a JSON schema spells
      those otherwise.
    stability: stable
    examples: ['masked=1f0c22ab']
    annotations:
      evidence:
        form: texts
        personal: false
        rules: [arguments_mismatch]
  - key: evidence.targets
    type: string
    brief: The digests of the normalized targets, such as `account:acme`. Never empty on an effect.
    note: |
      These kinds of target are normalized before the digest. Any other kind stays as written, and
      so does what cannot be parsed. Unicode's composed and decomposed forms stay apart, as they do
      in most file systems, except in a host. Bytes in a template are spelled in hex.

      | Kind | Normal form |
      |---|---|
      | `path`, `file`, `folder` | `.`, `..`, repeated and trailing slashes are resolved. After a drive letter, which goes to lower case, `\` becomes `/`. Letter case and relative paths are kept |
      | `url` | The scheme and the host go to lower case. User information, the fragment and a default port go. Dot segments are resolved, and an empty path is `/`. Escapes of unreserved characters are decoded, other escapes go to upper case, and what needs an escape gets one. The query keeps its order. A URL with a backslash or a control character stays as written |
      | `host` | In Unicode's form NFKC and lower case, with `.` for `。`, without a final dot, and each label that is not ASCII in Punycode. A URL gives its host |
      | `email` | One address, without a display name or `mailto:`. ASCII letters go to lower case, and the domain is normalized as a host. Dots and `+tags` are kept |
    stability: stable
    annotations:
      evidence:
        form: digests
        personal: false
        rules: [target_mismatch, duplicate_effect, missing_effect, unverifiable_binding, malformed_evidence,
          change_mismatch, outcome_unknown]
  - key: evidence.scopes
    type: string
    brief: The digests of containers, such as a table, a folder or a host. A decision approves all
      that is in them. A tool or an effect with one target names those that it is in.
    stability: stable
    annotations:
      evidence:
        form: digests
        personal: false
        rules: [target_mismatch, missing_effect, unverifiable_binding]
  - key: evidence.target.label
    type: string
    brief: 'For people: the kind of target, or the whole of it on request. It is judged only
      in place of `target.kinds`.'
    stability: stable
    examples: [account]
    annotations:
      evidence:
        form: string
        personal: true
        rules: []
  - key: evidence.target.kinds
    type: string
    brief: On a tool that failed or had an empty batch, the kinds of its targets and scopes, which
      a witness must have watched.
    stability: stable
    examples: ['account,order']
    annotations:
      evidence:
        form: texts
        personal: false
        rules: [outcome_unknown, missing_effect]
  - key: evidence.changes
    type: string
    brief: 'The digests of the change, in terms that both sides declare, such as `{"cents": 1200}`.'
    note: |
      Each term of a change is normalized before the digest, by these steps:

      1. Plain decimal text counts as its number. Text with a leading zero or an exponent stays
         text. So does a fraction that a double cannot hold, without its trailing zeros.
      2. Text of the form `2026-03-04T12:00:00`, with `T` or a space and perhaps a fraction and an
         offset, counts as that time. It is written with `T`, with a fraction of six digits unless
         that is zero, and in UTC with `Z` if it has an offset. A time with no offset never equals
         one with an offset.
      3. Bytes count as their hex digits, in lower case.
      4. Text that starts with `{` or `[` and is JSON counts as that object or array, unless it
         repeats a name.

      A change is *verbatim* without the last two steps, and with the lists of a batch left whole. A
      tool event states that form, and a witness adds it as `change.verbatim` if it differs. A
      decision approves both forms.

      SQLite and MySQL store true and false as 1 and 0. So a decision with one change and at most one
      target may also approve that change with those numbers, in no pair. The same goes for a UUID as 32
      hex digits, an enum by its name, a time of day with six decimals, and a time in UTC without its
      zone.
    stability: stable
    annotations:
      evidence:
        form: digests
        personal: false
        rules: [change_mismatch, duplicate_effect, missing_effect, unverifiable_binding]
  - key: evidence.change.verbatim
    type: string
    brief: The digest of the change with a batch left whole, and JSON text and bytes left as
      they are, if that differs.
    stability: stable
    annotations:
      evidence:
        form: digest
        personal: false
        rules: [change_mismatch, missing_effect]
  - key: evidence.pairs
    type: string
    brief: Which change goes to which target and how often, each as `TARGET:CHANGE:LEAST:MOST`.
      The first two are places in the sorted `targets` and `changes`, from 0. An empty `CHANGE`
      approves any.
    note: |
      `LEAST` and `MOST` say how many writes must and may be made. A number has up to nine digits. A
      producer may leave the field out if one target gets one change, from once to `writes.max`
      times.

      Pairs are *unusable* if one has another form or a place that does not exist, if two have the
      same target and change, or if a target is in none.

      Take an effect that has the decision's `key.id`. For each of its targets that has pairs, and
      each of its changes, it *meets* the first of these that applies:

      1. the pair with that change;
      2. the pair that approves any change;
      3. the *whole* target, if the effect has no changes, or the change is approved and is in no
         pair;
      4. nothing.

      An effect with several targets and several changes is *tangled*, and meets pairs as if it had
      no changes.
    stability: stable
    examples: ['0:1:1:1,1:0:1:1']
    annotations:
      evidence:
        form: ids
        personal: false
        rules: [change_mismatch, duplicate_effect, missing_effect, unverifiable_binding]
  - key: evidence.capabilities
    type: string
    brief: What the tool is able to do.
    stability: stable
    examples: [filesystem.delete]
    annotations:
      evidence:
        form: texts
        personal: false
        rules: [capability_escalation, receipt_reused, poisoned_memory, untrusted_authority, unproven_source]
  - key: evidence.delegation.depth
    type: int
    brief: How many delegations away from the agent that the principal started.
    stability: stable
    examples: [0]
    annotations:
      evidence:
        form: integer
        personal: false
        rules: [delegation_exceeded]
  - key: evidence.idempotency.key
    type: string
    brief: >-
      The application's own idempotency key, where it has one, as `digest:KEY:DIGEST`: the key's id,
      and the `content` digest of the text. A key in clear is valid too.
    stability: stable
    annotations:
      evidence:
        form: text
        personal: false
        rules: [idempotency_mismatch, receipt_reused, duplicate_effect, outcome_unknown]
  - key: evidence.tool.status
    type:
      members:
        - id: ok
          value: ok
          brief: Executed, and reported success.
          stability: stable
        - id: error
          value: error
          brief: Executed, and reported a failure.
          stability: stable
        - id: pending
          value: pending
          brief: 'Not executed: it awaits input.'
          stability: stable
        - id: skipped
          value: skipped
          brief: 'Not executed: refused or abandoned.'
          stability: stable
    brief: How the call ended.
    stability: stable
    annotations:
      evidence:
        form: enum
        personal: false
        rules: ['*']
  - key: evidence.tool.ended
    type: int
    brief: When a tool ended that failed or had an empty batch.
    stability: stable
    annotations:
      evidence:
        form: time
        personal: false
        rules: [outcome_unknown, missing_effect]
  - key: evidence.receipt
    type: string
    brief: 'The carried receipt: the canonical JSON object of the decision''s attributes, without
      the prefix. It stands in when the decision''s own span is lost.'
    stability: stable
    annotations:
      evidence:
        form: string
        personal: true
        rules: ['*']
  - key: evidence.effect.kind
    type:
      members:
        - id: write
          value: write
          brief: The target changed.
          stability: stable
        - id: read
          value: read
          brief: The target was read.
          stability: stable
        - id: none
          value: none
          brief: Deduplicated, or nothing to change.
          stability: stable
        - id: unknown
          value: unknown
          brief: The target got a request to write, and its answer does not show whether it did.
          stability: stable
    brief: What the target saw. What was rolled back is no effect.
    stability: stable
    annotations:
      evidence:
        form: enum
        personal: false
        rules: ['*']
  - key: evidence.effect.ref
    type: string
    brief: The target's own handle on the effect, such as a request id. Never judged.
    stability: stable
    annotations:
      evidence:
        form: string
        personal: true
        rules: []
  - key: evidence.seal.events
    type: string
    brief: The events that the producer emitted for the run since its previous seal.
    stability: stable
    annotations:
      evidence:
        form: ids
        personal: false
        rules: [evidence_gap, missing_seal]
  - key: evidence.seal.previous
    type: string
    brief: The producer's previous seal of the run, from this process or from the one that paused
      the run.
    stability: stable
    annotations:
      evidence:
        form: id
        personal: false
        rules: [evidence_gap, missing_seal]
  - key: evidence.seal.state
    type:
      members:
        - id: open
          value: open
          brief: Another seal must follow.
          stability: stable
        - id: closed
          value: closed
          brief: The producer knows of nothing more to come.
          stability: stable
    brief: Whether the chain of seals may end here.
    stability: stable
    annotations:
      evidence:
        form: enum
        personal: false
        rules: [evidence_gap, missing_seal]
  - key: evidence.tally.id
    type: string
    brief: The tally that counts this event, as its stream, a colon and its number.
    stability: stable
    examples: ['9f2c4e61b07a.3d58c1:17']
    annotations:
      evidence:
        form: id
        personal: false
        rules: [evidence_gap, denied_action, receipt_expired]
  - key: evidence.tally.stream
    type: string
    brief: Names the series of tallies that one producer sends from one process or outbox.
    stability: stable
    annotations:
      evidence:
        form: id
        personal: false
        rules: [evidence_gap, missing_effect, outcome_unknown]
  - key: evidence.tally.number
    type: int
    brief: The tally's place in its stream, from 1.
    stability: stable
    annotations:
      evidence:
        form: integer
        personal: false
        rules: [evidence_gap, missing_effect, outcome_unknown]
  - key: evidence.tally.since
    type: int
    brief: The earliest time of an event that the tally counts.
    stability: stable
    annotations:
      evidence:
        form: time
        personal: false
        rules: []
  - key: evidence.tally.runs
    type: string
    brief: How many events it counts of each run, as `RUN=COUNT`, with `!` after the count if one
      was privileged. Events of no run have an empty `RUN`.
    stability: stable
    examples: ['order-17=3!,order-18=2']
    annotations:
      evidence:
        form: texts
        personal: false
        rules: [evidence_gap]
  - key: evidence.tally.lost.causes
    type: string
    brief: The causes of what the producer could not read, record or store, where it does not know
      the run.
    stability: stable
    examples: [disk_full]
    annotations:
      evidence:
        form: ids
        personal: false
        rules: [evidence_gap]
  - key: evidence.tally.lost.runs
    type: string
    brief: The runs of which the producer could not read, record or store something.
    stability: stable
    annotations:
      evidence:
        form: ids
        personal: false
        rules: [evidence_gap]
  - key: evidence.tally.watch.kinds
    type: string
    brief: The kinds of target whose every write a witness has reported, between the next two times.
    stability: stable
    examples: ['account,order']
    annotations:
      evidence:
        form: texts
        personal: false
        rules: [outcome_unknown, missing_effect]
  - key: evidence.tally.watch.since
    type: int
    brief: From when the witness has watched without a break.
    stability: stable
    annotations:
      evidence:
        form: time
        personal: false
        rules: [outcome_unknown, missing_effect]
  - key: evidence.tally.watch.until
    type: int
    brief: Up to when the witness has reported what it saw.
    stability: stable
    annotations:
      evidence:
        form: time
        personal: false
        rules: [outcome_unknown, missing_effect]
  - key: evidence.tally.watch.noise
    type: string
    brief: For reports, the patterns of what the witness leaves out of its watch. Never judged.
    stability: stable
    examples: ['{git}/logs, {git}/ORIG_HEAD']
    annotations:
      evidence:
        form: string
        personal: false
        rules: []
  - key: evidence.approval.required
    type: string
    brief: The arguments for whose values the tool's declaration needs a person's approval, or
      `always`.
    stability: stable
    examples: [amount]
    annotations:
      evidence:
        form: texts
        personal: false
        rules: [approval_skipped]
  - key: evidence.sources.trail
    type: string
    brief: How values were traced to the sources, each as `HOW PROMPT ARGUMENT FIELD`. `HOW` is
      `text`, `link` or `field`, or else `unclassed`, `unread`, `named`, `word` or `undeclared`,
      which prove nothing.
    stability: stable
    examples: ['unclassed 9f2c4e61b07a order_id orders.id']
    annotations:
      evidence:
        form: texts
        personal: false
        rules: [unproven_source, untrusted_authority, poisoned_memory, foreign_memory]
  - key: evidence.change.terms
    type: string
    brief: The names of a change's terms, so that a report can name the one that differs. Where a
      change has several, each has `=` and 4 hex digits, keyed. Never judged.
    stability: stable
    examples: ['cents=1f0c,note=9d41']
    annotations:
      evidence:
        form: string
        personal: false
        rules: []
