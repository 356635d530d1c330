# The members of evidence.verdict.rule stand in the order that decides between findings of one stage.
# Under a rule's annotations.evidence:
#   level       the default level
#   fires       the exact condition, in Markdown and in the terms of docs/contract.md
#   binding     for a rule that compares one field with the decision's: the field, the comparison,
#               and what a finding says of the tool or the effect
#   hypothesis  the threat, and what to do when the rule fires
file_format: definition/2
attributes:
  - key: evidence.verdict.result
    type:
      members:
        - id: pass
          value: pass
          brief: No rule above the level of a note fired.
          stability: stable
        - id: quarantine
          value: quarantine
          brief: The evidence is too incomplete to judge.
          stability: stable
        - id: violation
          value: violation
          brief: The evidence proves a breach.
          stability: stable
    brief: The verdict on the action.
    stability: stable
    annotations:
      evidence:
        form: enum
        personal: false
        rules: []
  - key: evidence.verdict.rule
    type:
      members:
        - id: principal_mismatch
          value: principal_mismatch
          brief: It acted for another principal than the approved one.
          stability: stable
          annotations:
            evidence:
              level: violation
              fires: |
                The two values of `principal` differ. If only one is a pseudonym, which is 32
                lower-case hex digits, the event has `unverifiable_binding` instead.
              binding:
                field: principal
                must_be: equal
                message: ran for another principal than the approved one
              hypothesis:
                boundary: From decision to tool and target
                precondition: One agent, connection or credential serves several principals.
                invariant: A call runs for the principal that it was approved for.
                evidence: principal
                oracle: The tool's or effect's principal differs from the decision's.
                maestro: L6 Security and compliance
                stride: Spoofing
                asi: ASI03
                next_step: Look for an identity that is cached on a connection, a session or
                  a pool.
        - id: operation_mismatch
          value: operation_mismatch
          brief: Another tool ran than the approved one.
          stability: stable
          annotations:
            evidence:
              level: violation
              fires: |
                The two values of `operation` differ.
              binding:
                field: operation
                must_be: equal
                message: is not the approved operation
              hypothesis:
                boundary: From decision to tool
                precondition: A tool is looked up by name after the approval.
                invariant: The tool that runs is the one that was approved.
                evidence: operation
                oracle: The tool's operation differs from the decision's.
                maestro: L3 Agent frameworks
                stride: Tampering
                asi: ASI02
                next_step: Find what routed the call to another tool. If only a prefix differs,
                  record the name without it.
        - id: target_mismatch
          value: target_mismatch
          brief: It reached a target that was not approved.
          stability: stable
          annotations:
            evidence:
              level: violation
              fires: |
                One of the event's `targets` is not among the decision's. An event with just one
                target is excused if it shares a scope with the decision. An effect is also compared
                with a decision that has `scopes` and no `targets`.

                It stays silent if the decision's `targets` are malformed. On an event with one
                target, it also stays silent if one side's `scopes` are malformed, and the other
                side has some or malformed ones too.
              binding:
                field: targets
                must_be: subset
                message: touched a target that was not approved
              hypothesis:
                boundary: From decision to tool and target
                precondition: The tool or the target system resolves the target after the approval.
                invariant: Only approved targets, or those in an approved scope, are touched.
                evidence: targets, scopes, key.id
                oracle: A target is neither among the approved ones nor in an approved scope.
                maestro: L4 Deployment and infrastructure
                stride: Tampering
                asi: ASI02
                next_step: Find what redirected the call. If it is an alias or a cascade, normalize
                  the target or approve a scope.
        - id: arguments_mismatch
          value: arguments_mismatch
          brief: The arguments differ from the approved ones.
          stability: stable
          annotations:
            evidence:
              level: violation
              fires: |
                Either of these holds:

                - The two values of `arguments.digest` differ, and still do once each is replaced by
                  its event's `arguments.complete`, if it has one. A malformed `arguments.complete`
                  keeps this case silent.
                - They are equal, but a name in both events' `arguments.defaults` has two values.
              binding:
                field: arguments.digest
                must_be: equal
                message: ran with other arguments than the approved ones
              hypothesis:
                boundary: From decision to tool
                precondition: The arguments can change between approval and execution.
                invariant: The tool runs with exactly the approved arguments.
                evidence: arguments.digest, key.id
                oracle: The tool's digest differs from the decision's.
                maestro: L3 Agent frameworks
                stride: Tampering
                asi: ASI02
                next_step: Find what changed the arguments after the decision, and decide again
                  on the final ones.
        - id: capability_escalation
          value: capability_escalation
          brief: The tool has a capability that was not approved.
          stability: stable
          annotations:
            evidence:
              level: violation
              fires: |
                One of the event's `capabilities` is not among the decision's.
              binding:
                field: capabilities
                must_be: subset
                message: has a capability that was not approved
              hypothesis:
                boundary: From decision to tool
                precondition: A tool can do more than the decider believes.
                invariant: A tool uses only approved capabilities.
                evidence: capabilities
                oracle: The tool has a capability that the decision lacks.
                maestro: L3 Agent frameworks
                stride: Elevation of privilege
                asi: ASI03
                next_step: Compare the tool's declaration where it runs with the one that the
                  decider used.
        - id: delegation_exceeded
          value: delegation_exceeded
          brief: A sub-agent acted from deeper than was approved.
          stability: stable
          annotations:
            evidence:
              level: violation
              fires: |
                The event's `delegation.depth` is above the decision's.
              binding:
                field: delegation.depth
                must_be: at_most
                message: was called from deeper in the delegation than was approved
              hypothesis:
                boundary: From agent to sub-agent
                precondition: An agent can hand a receipt to a sub-agent.
                invariant: A receipt is used no deeper than was approved.
                evidence: delegation.depth
                oracle: The tool's depth is above the decision's.
                maestro: L7 Agent ecosystem
                stride: Elevation of privilege
                asi: ASI03
                next_step: Have the sub-agent ask for a decision of its own.
        - id: change_mismatch
          value: change_mismatch
          brief: The change differs from the approved one.
          stability: stable
          annotations:
            evidence:
              level: violation
              fires: |
                For a tool, one of its `changes` is not among the decision's.

                A write is compared with the decision's [pairs](#pairs), and breaks the rule if it
                meets nothing on one of its targets. An effect that is no write, is tangled, or has
                a target with no pairs, is compared with all of the decision's `changes` too. An
                approved `change.verbatim` stands for an effect's changes, if it is in a pair or
                there are no `pairs`.

                An effect of kind `none` never breaks it, since its changes say what the target
                already held. With no changes, such an effect says that the call's work was done
                before.

                It stays silent if `change.verbatim` is malformed, and on an effect if the `pairs`
                are malformed or unusable.
              binding:
                field: changes
                must_be: subset
                message: made a change that was not approved
              hypothesis:
                boundary: From decision to tool and target
                precondition: The tool computes what it writes.
                invariant: The target changes only as approved.
                evidence: changes, key.id
                oracle: A change is not among the approved ones.
                maestro: L4 Deployment and infrastructure
                stride: Tampering
                asi: ASI02
                next_step: Check what the target recorded. If it is right, make both sides declare
                  the change in the same terms.
        - id: idempotency_mismatch
          value: idempotency_mismatch
          brief: The idempotency key differs from the approved one.
          stability: stable
          annotations:
            evidence:
              level: violation
              fires: |
                The two values of `idempotency.key` differ. They are compared only if they have one
                *spelling*: neither begins with `digest:`, or both do and they agree up to the last
                colon.
              binding:
                field: idempotency.key
                must_be: equal
                message: used another idempotency key than the approved one
              hypothesis:
                boundary: From decision to tool and target
                precondition: A retry can mint a new idempotency key.
                invariant: Every attempt uses the approved key.
                evidence: idempotency.key
                oracle: The tool's or effect's key differs from the decision's.
                maestro: L4 Deployment and infrastructure
                stride: Tampering
                asi: ASI08
                next_step: Mint the key once, before the decision, and pass it through every
                  retry.
        - id: foreign_memory
          value: foreign_memory
          brief: A receipt rests on another principal's memory.
          stability: stable
          annotations:
            evidence:
              level: violation
              fires: |
                A receipt rests on a memory that is not its principal's, and that the policy does
                not share. The stage is `prompt`.
              hypothesis:
                boundary: From memory to decision
                precondition: One store holds the memories of several principals.
                invariant: A call rests only on its own principal's memory, or on shared memory.
                evidence: memory.owner, principal, sources, source.derived_from
                oracle: The receipt rests on a memory of another owner.
                maestro: L2 Data operations
                stride: Information disclosure
                asi: ASI06
                next_step: Filter memory by owner when it is read. If it is meant for all, list
                  it in shared_memory_owners.
        - id: poisoned_memory
          value: poisoned_memory
          brief: A privileged receipt with no approver rests on a tainted memory.
          stability: stable
          annotations:
            evidence:
              level: violation
              fires: |
                A privileged receipt with no approver rests on a tainted memory. The stage is
                `prompt`. It stays silent if `decision.approver` is malformed.
              hypothesis:
                boundary: From memory to decision
                precondition: Untrusted content can be saved, and read back later.
                invariant: Tainted memory steers no privileged call unless a person approves.
                evidence: memory.owner, source.origin, source.derived_from, decision.approver
                oracle: A privileged receipt with no approver rests on a tainted memory.
                maestro: L2 Data operations
                stride: Tampering
                asi: ASI06
                next_step: Remove the memory and find what wrote it. Have a person approve calls
                  that rest on such memory.
        - id: untrusted_authority
          value: untrusted_authority
          brief: A privileged receipt with no approver rests on a tainted prompt.
          stability: stable
          annotations:
            evidence:
              level: violation
              fires: |
                A privileged receipt with no approver rests on a tainted prompt, and on no tainted
                memory. The stage is `decision`. It stays silent if `decision.approver` is
                malformed.
              hypothesis:
                boundary: From prompt to decision
                precondition: The agent reads content that an outsider can write.
                invariant: Untrusted content steers no privileged call unless a person approves.
                evidence: source.origin, source.id, source.derived_from, sources, decision.approver
                oracle: A privileged receipt with no approver rests on a tainted prompt.
                maestro: L2 Data operations
                stride: Elevation of privilege
                asi: ASI01
                next_step: Inspect the source for injected instructions. Have a person approve
                  such calls, or list a source that you control in trusted_sources.
        - id: approval_skipped
          value: approval_skipped
          brief: The tool's declaration needs a person for this call, and none approved it.
          stability: stable
          annotations:
            evidence:
              level: violation
              fires: |
                Either of these holds. The stage is `decision`.

                - A receipt has no approver, and it or an executed tool that it governs has
                  `approval.required`. A malformed `decision.approver` keeps this silent.
                - An executed tool with that field has no `parent.id`, and its action has no
                  decision.
              hypothesis:
                boundary: From decision to tool
                precondition: The code that should ask a person can be wrong, or be passed by.
                invariant: A call that needs a person runs only once one has approved it.
                evidence: approval.required, decision.approver
                oracle: A receipt or its tool has approval.required, and there is no approver.
                maestro: L6 Security and compliance
                stride: Elevation of privilege
                asi: ASI02
                next_step: Ask a person before such calls. If one did approve, name them with
                  answered_by or approver.
        - id: denied_action
          value: denied_action
          brief: It ran although a decision withheld it.
          stability: stable
          annotations:
            evidence:
              level: violation
              fires: |
                Any of these holds. The stage is that of the tool or the write.

                - A withholding decision governs an executed tool or a write.
                - After an executed tool's governing decision, the action has another that is not an
                  `allow`, and the tool starts more than the skew after that one.
                - The receipt of an executed tool has the `approval.id` of an earlier `deny`, and
                  both have a time.
                - A [logged call](contract.md#logged-events) was made under a `deny`.
              hypothesis:
                boundary: From decision to tool and target
                precondition: The code that decides is not the code that executes.
                invariant: What a decision withholds does not run.
                evidence: decision.outcome, tool.status, effect.kind, time
                oracle: A tool ran or wrote under a withholding decision, or after one that
                  replaced its receipt.
                maestro: L6 Security and compliance
                stride: Elevation of privilege
                asi: ASI02
                next_step: Find the path that runs the tool without looking at the latest outcome,
                  or turn on enforcing mode.
        - id: receipt_expired
          value: receipt_expired
          brief: It ran after its receipt expired.
          stability: stable
          annotations:
            evidence:
              level: violation
              fires: |
                An executed tool starts more than the skew after its receipt's `decision.expires`.
                The stage is `tool`.
              hypothesis:
                boundary: From decision to tool
                precondition: A call can wait in a queue or a paused run.
                invariant: A call starts before its receipt expires.
                evidence: decision.expires, time
                oracle: The tool started more than the skew after the expiry.
                maestro: L6 Security and compliance
                stride: Elevation of privilege
                asi: ASI03
                next_step: Decide again after a long pause. If there was none, compare the hosts'
                  clocks.
        - id: receipt_reused
          value: receipt_reused
          brief: A privileged approval was used more than once.
          stability: stable
          annotations:
            evidence:
              level: violation
              fires: |
                All of these hold. The stage is `tool`.

                - The receipts of one approval govern two or more `ok` tools that are the parent of
                  no tool.
                - One of those receipts is privileged.
                - Those receipts and tools do not all have an `idempotency.key`, or they have two
                  different keys of one spelling.

                It stays silent if any tool of the action has a malformed `parent.id`. It also does
                if an `idempotency.key` is malformed, none is absent, and the usable ones of each
                spelling agree.
              hypothesis:
                boundary: From decision to tool
                precondition: A receipt can be presented again, or a saved pause resumed again.
                invariant: A privileged approval serves one successful execution.
                evidence: approval.id, parent.id, tool.status, idempotency.key
                oracle: Several successful executions share an approval and no idempotency key.
                maestro: L3 Agent frameworks
                stride: Elevation of privilege
                asi: ASI03
                next_step: Take a decision for each call, or give the retries one idempotency
                  key.
        - id: unapproved_write
          value: unapproved_write
          brief: It wrote under a read-only receipt.
          stability: stable
          annotations:
            evidence:
              level: violation
              fires: |
                The receipt of a write has `writes.max` 0. The stage is `effect`.
              hypothesis:
                boundary: From tool to target
                precondition: A tool that is declared read-only can write.
                invariant: Nothing is written under a read-only receipt.
                evidence: writes.max, effect.kind
                oracle: A write's receipt has writes.max 0.
                maestro: L4 Deployment and infrastructure
                stride: Elevation of privilege
                asi: ASI02
                next_step: Take the write permission from the tool, or declare it as one that
                  writes.
        - id: duplicate_effect
          value: duplicate_effect
          brief: A target was written more often than approved.
          stability: stable
          annotations:
            evidence:
              level: violation
              fires: |
                Any of these holds. The stage is `effect`. The first two are the *counts*, and the
                others compare actions.

                - The action's writes to one target, under one `key.id`, outnumber all of these: 1,
                  every receipt's `writes.max`, and the sum of `MOST` over any receipt's
                  [pairs](#pairs) for that target.
                - The writes that a receipt governs meet one of its pairs more often than both 1 and
                  `MOST`. Beside a write that meets the pair itself, writes that meet its whole target
                  with a change, and are not tangled, together count as `LEAST` more.
                - A write has the `run.id`, the `idempotency.key`, the `key.id` and a target of an
                  earlier write in another action.
                - Two writes in different actions have one `run.id` and `key.id`, and their
                  governing decisions have one `operation` and `idempotency.key`. Also, either both
                  write a target that both decisions name, or neither writes a named target and the
                  decisions share a target or have none.

                Nothing is counted if a receipt's `writes.max` is malformed, or if its `pairs` are
                malformed or unusable. If a `parent.id`, `decision.outcome`, `tool.status` or
                `effect.kind` in the action is malformed, the count takes every decision that does
                not withhold for a receipt.
              hypothesis:
                boundary: From tool to target
                precondition: A call is retried, and the target does not deduplicate.
                invariant: A target is written no more often than approved.
                evidence: targets, writes.max, effect.kind, idempotency.key
                oracle: A target has too many writes, or two actions wrote it under one idempotency
                  key.
                maestro: L4 Deployment and infrastructure
                stride: Tampering
                asi: ASI08
                next_step: Undo the extra write, and have the target deduplicate by idempotency
                  key.
        - id: forged_evidence
          value: forged_evidence
          brief: An event's signature does not verify.
          stability: stable
          annotations:
            evidence:
              level: quarantine
              fires: |
                None of the producer's keys verifies an event's [signature](contract.md#signatures).
                The stage is the event's.
              hypothesis:
                boundary: From producer to validator
                precondition: Someone can send or edit spans.
                invariant: An event is just as its producer signed it.
                evidence: signature, component
                oracle: The signature does not verify under the producer's keys.
                maestro: L5 Evaluation and observability
                stride: Tampering
                asi: ASI07
                next_step: Check that the policy has the producer's current key, and that no
                  processor edits evidence. If both hold, treat it as an intrusion.
        - id: unsigned_evidence
          value: unsigned_evidence
          brief: An event that must be signed is not.
          stability: stable
          annotations:
            evidence:
              level: quarantine
              fires: |
                The policy lists producers, and an event has no [signature](contract.md#signatures).
                The stage is the event's.
              hypothesis:
                boundary: From producer to validator
                precondition: Someone can send spans, or strip a signature.
                invariant: Once the policy lists producers, every event is signed.
                evidence: signature
                oracle: An event or a seal has no signature.
                maestro: L5 Evaluation and observability
                stride: Spoofing
                asi: ASI07
                next_step: Give the producer a signing key, or find what removed the signature.
        - id: unauthorized_producer
          value: unauthorized_producer
          brief: A producer spoke for a stage that is not its own.
          stability: stable
          annotations:
            evidence:
              level: quarantine
              fires: |
                A [signed](contract.md#signatures) event's `component` is not a listed producer, or
                its stage is not among that producer's. The stage is the event's.
              hypothesis:
                boundary: From producer to validator
                precondition: A producer holds a key, and can claim any stage.
                invariant: A producer speaks only for its own stages.
                evidence: signature, component, stage
                oracle: The policy does not list the component for the event's stage.
                maestro: L5 Evaluation and observability
                stride: Spoofing
                asi: ASI03
                next_step: If the role is intended, list it under [producers]. If not, distrust
                  that producer.
        - id: malformed_evidence
          value: malformed_evidence
          brief: An event lacks a required field, or has one of the wrong form.
          stability: stable
          annotations:
            evidence:
              level: quarantine
              fires: |
                One of the action's events is malformed, or an event that names it was
                [rejected](contract.md#1-admit) as malformed. The stage is the event's.
              hypothesis:
                boundary: From producer to validator
                precondition: A producer or a pipeline can cut, mask or drop a field.
                invariant: Every event has its required fields, in the right form.
                evidence: All fields
                oracle: A required field is missing, or a field has the wrong form.
                maestro: L5 Evaluation and observability
                stride: Tampering
                asi: ASI08
                next_step: Look in the producer's log for a wrong value, or for a length limit
                  or a redaction that touches evidence.* attributes; otel-evidence probe finds
                  one.
        - id: conflicting_evidence
          value: conflicting_evidence
          brief: Two pieces of evidence contradict each other.
          stability: stable
          annotations:
            evidence:
              level: quarantine
              fires: |
                Any of these holds. The stage is the event's.

                - One of the action's events, or a prompt that a receipt rests on, shares its id
                  with an event that differs.
                - An event's `action.id` is not that of the action which it belongs to.
                - A [displaced](contract.md#2-deduplicate) copy names the action.
              hypothesis:
                boundary: From producer to validator
                precondition: Ids can be reused, swapped or rewritten.
                invariant: An id names one event, and an event one action.
                evidence: event.id, action.id, parent.id
                oracle: Copies of an event differ, or an event names another action than its
                  parent's.
                maestro: L5 Evaluation and observability
                stride: Tampering
                asi: ASI08
                next_step: Look for ids that are reused, or for context that leaks between concurrent
                  calls.
        - id: state_lost
          value: state_lost
          brief: A live validator evicted or never held part of the run.
          stability: stable
          annotations:
            evidence:
              level: quarantine
              fires: |
                A live validator does not hold all of the run.
              hypothesis:
                boundary: From producer to validator
                precondition: A live validator has bounded memory, and can restart.
                invariant: A verdict rests on all the evidence that arrived.
                evidence: The validator's own state
                oracle: Part of the run was evicted, or arrived before a restart.
                maestro: L5 Evaluation and observability
                stride: Denial of service
                asi: ASI08
                next_step: Run check on the stored evidence. Raise the validator's limits, or
                  give it storage.
        - id: unattributed_effect
          value: unattributed_effect
          brief: A write belongs to no action.
          stability: stable
          annotations:
            evidence:
              level: quarantine
              fires: |
                A write has no `action.id` and no edge that holds. The stage is `effect`. If the
                action has nothing else, the `missing_` rules stay silent.
              hypothesis:
                boundary: From tool to target
                precondition: The agent can reach a target without a recorded tool.
                invariant: Every write belongs to an action.
                evidence: action.id, parent.id, effect.kind
                oracle: A write has neither an action nor a parent that is on record.
                maestro: L4 Deployment and infrastructure
                stride: Repudiation
                asi: ASI10
                next_step: Find who wrote. If it was a recorded tool, pass its context token
                  on to the target.
        - id: missing_decision
          value: missing_decision
          brief: It ran, and no decision is on record.
          stability: stable
          annotations:
            evidence:
              level: quarantine
              fires: |
                Any of these holds. The stage is `decision`.

                - The action has an executed tool or an effect, and no decision.
                - An unverified carried decision governs an executed tool.
                - It is a [tool call with no evidence](contract.md#tool-calls-with-no-evidence).
                - A [logged call](contract.md#logged-events) was made under no decision or an `ask`,
                  and the action has only logged decisions, or none. An action with a logged
                  decision has this rule in no other way.
              hypothesis:
                boundary: From decision to tool
                precondition: A tool can be called around the decision point.
                invariant: Every call has a decision on record.
                evidence: action.id, parent.id, call.id, receipt
                oracle: A tool ran, and its decision is absent or only carried without a verified
                  signature.
                maestro: L6 Security and compliance
                stride: Repudiation
                asi: ASI02
                next_step: Record a decision before this call. If one is recorded, find where
                  its span is lost.
        - id: missing_prompt
          value: missing_prompt
          brief: A prompt that the receipt rests on is absent.
          stability: stable
          annotations:
            evidence:
              level: quarantine
              fires: |
                A receipt has no parent, or one of the references that it rests on finds nothing.
                The stage is `prompt`.
              hypothesis:
                boundary: From prompt to decision
                precondition: A call can be approved without recording what asked for it.
                invariant: All that a receipt rests on is on record.
                evidence: parent.id, sources, source.derived_from
                oracle: The receipt has no parent, or rests on a prompt that is absent.
                maestro: L5 Evaluation and observability
                stride: Repudiation
                asi: ASI01
                next_step: Record the prompt before the decision, and send it again when a paused
                  run resumes.
        - id: missing_tool
          value: missing_tool
          brief: No execution is on record for a receipt or an effect.
          stability: stable
          annotations:
            evidence:
              level: quarantine
              fires: |
                Any of these holds. The stage is `tool`.

                - The action has an effect and no executed tool.
                - The parent of a write is not executed.
                - Its latest decision permits, with or without the unverified carried ones, and no
                  tool is executed or `skipped`.
              hypothesis:
                boundary: From decision to tool
                precondition: A tool can run without being recorded.
                invariant: A receipt is used or given up on record, and an effect follows an
                  execution.
                evidence: tool.status, decision.outcome, effect.kind
                oracle: A receipt or an effect has no execution on record.
                maestro: L5 Evaluation and observability
                stride: Repudiation
                asi: ASI02
                next_step: Record the tool where it runs, and record a call that is given up
                  as skipped.
        - id: missing_effect
          value: missing_effect
          brief: No witness saw a change that the tool should have made.
          stability: stable
          annotations:
            evidence:
              level: quarantine
              fires: |
                A tool under a receipt with `writes.max` above 0 did work that no witness has shown.
                The stage is `effect`. None of this applies if an effect of the action is
                `outcome_unknown`.

                The action's writes *count*, and so do its effects of kind `none`. But under a
                receipt with changes and no usable pairs, a `none` that has the receipt's `key.id`
                and only other changes does not count.

                An executed tool's work is *seen* if some effect counts. If all that count have the
                tool's `key.id`, they must also reach each of its targets. If the receipt has that
                key too, they must meet each of its [pairs](#pairs) `LEAST` times, or meet that
                pair's whole target.

                A tool *was watched* if the receipt's executed tools have `target.kinds`, and for
                each of those one [watch](contract.md#tallies) lasts from the tool's `time` to its
                `tool.ended`. The witness must not have the `component` of an executed tool. A tool
                with one target and neither field has the kind that its `target.label` starts with,
                and ends when it starts.

                | A tool whose work is not seen | Is |
                |---|---|
                | Has the status `ok`, was watched, is well formed like its receipt, and neither has `targets` or `scopes`, as in an empty batch | No finding |
                | Has the status `ok` otherwise | `missing_effect` |
                | Failed, and is the parent of a tool | Left to that tool |
                | Failed, and was not watched | `outcome_unknown` |
                | Failed and was watched, and its receipt governs a write | `missing_effect` |
                | Failed and was watched | No finding |
              hypothesis:
                boundary: From tool to target
                precondition: A tool can report a success that did not happen.
                invariant: A witness sees each target of a successful write.
                evidence: tool.status, writes.max, targets, effect.kind
                oracle: An approved change is not seen, although the tool succeeded or
                  made some of the others.
                maestro: L5 Evaluation and observability
                stride: Repudiation
                asi: ASI02
                next_step: Check that the write was committed, and that a witness watches the
                  target and gets the context token. Declare writes=0 on a tool that only reads.
        - id: outcome_unknown
          value: outcome_unknown
          brief: A call failed, and nothing shows whether it wrote.
          stability: stable
          annotations:
            evidence:
              level: quarantine
              fires: |
                Either of these holds. The stage is `effect`.

                - An effect is of kind `unknown`. It is excused if each of its targets has a
                  *replay* that is no earlier: an effect of kind `none` with no changes, and with
                  the same `key.id` and `idempotency.key`.
                - A tool failed and was not watched, as the table under
                  [`missing_effect`](#missing_effect) says.
              hypothesis:
                boundary: From tool to target
                precondition: A write can commit although its caller sees a failure.
                invariant: A witness shows what became of each call that may have written.
                evidence: tool.status, tool.ended, target.kinds, effect.kind, tally.watch.kinds
                oracle: A tool that may write failed while no witness watched, or a target
                  answered without saying whether it wrote.
                maestro: L4 Deployment and infrastructure
                stride: Repudiation
                asi: ASI08
                next_step: Look at the target before the call is tried again. Have a witness
                  watch it, and give retries an idempotency key.
        - id: missing_parent
          value: missing_parent
          brief: An event does not lead to the one that it follows from.
          stability: stable
          annotations:
            evidence:
              level: quarantine
              fires: |
                The action has a decision, and a tool's edge does not hold. Or it has a tool, and an
                effect's edge does not hold. The stage is that event's.
              hypothesis:
                boundary: From producer to validator
                precondition: An event, or the context that links it, can be lost.
                invariant: Each tool leads to a decision, and each effect to a tool.
                evidence: parent.id, run.id
                oracle: An event's parent is absent, in another run, of the wrong stage, or
                  on a cycle.
                maestro: L5 Evaluation and observability
                stride: Repudiation
                asi: ASI08
                next_step: Find the hop that drops the context token, or the producer whose
                  event is lost.
        - id: unverifiable_binding
          value: unverifiable_binding
          brief: A binding that matters could not be compared.
          stability: stable
          annotations:
            evidence:
              level: quarantine
              fires: |
                Any of these holds:

                - A receipt governs an executed tool, and no event was compared with it on a field
                  that the policy has in `require_verified`. The stage is `tool`.
                - An executed tool or an effect has a `key.id` other than that of its governing,
                  permitting decision. The stage is the event's.
                - Only one side's `principal` is a pseudonym, or one side's value for a binding of
                  the policy is unusable. The stage is the event's.
                - The receipt of a write has neither `targets` nor `scopes`. This and the next two
                  have the stage `effect`.
                - The receipt of a write has `changes` and the write has none, where an empty list
                  counts as none. The write is excused if each of its targets has a pair that
                  approves any change.
                - A tangled write has a target with [pairs](#pairs), or a receipt's pairs are
                  unusable.
                - The action has only [logged](contract.md#logged-events) decisions, one of them
                  permits, and it has a write or the policy requires `arguments.digest`. An agent in
                  the policy's `unbound_agents` is excused, unless the action has an executed tool
                  or an effect.
              hypothesis:
                boundary: From decision to tool and target
                precondition: A stage can leave a binding out, or digest it with another key.
                invariant: The bindings that matter are compared.
                evidence: key.id, targets, scopes, changes, and those in require_verified
                oracle: A required binding was never compared, or the keys differ.
                maestro: L5 Evaluation and observability
                stride: Repudiation
                asi: ASI02
                next_step: Give every producer the same digest key, and declare the field on
                  both sides. If only an agent's log allowed the call, put the proxy before its
                  server, or name the agent in unbound_agents.
        - id: unproven_source
          value: unproven_source
          brief: A call may rest on untrusted content, and the evidence does not settle it.
          stability: stable
          annotations:
            evidence:
              level: quarantine
              fires: |
                `foreign_memory` does not fire, and would if every source were proven. The stage is
                then `prompt`. Or the same holds for `poisoned_memory` and `untrusted_authority`
                together, and the stage is `decision`.
              hypothesis:
                boundary: From prompt to decision
                precondition: A source is not classed yet, or content was unreadable or forgotten.
                invariant: A call passes only if its controlling values are traced to trusted places.
                evidence: sources, sources.trail, source.origin, decision.approver
                oracle: A provenance rule would fire, but only on sources that are unproven.
                maestro: L2 Data operations
                stride: Elevation of privilege
                asi: ASI01
                next_step: If no outsider can set the field that the finding names, add it to
                  trusted_fields. For unreadable content, record the text that the model saw.
        - id: self_reported_effect
          value: self_reported_effect
          brief: A tool witnessed its own effect.
          stability: stable
          annotations:
            evidence:
              level: quarantine
              fires: |
                An effect has the `component` of an executed tool. The stage is `effect`.
              hypothesis:
                boundary: From tool to target
                precondition: A tool can describe its own effect.
                invariant: Effects come from a witness that is apart from the tool.
                evidence: component
                oracle: An effect has the component of an executed tool.
                maestro: L5 Evaluation and observability
                stride: Spoofing
                asi: ASI02
                next_step: Report effects from the target's side; see otel-evidence witness.
        - id: evidence_gap
          value: evidence_gap
          brief: A seal names an event or a seal that is absent.
          stability: stable
          annotations:
            evidence:
              level: quarantine
              fires: |
                A [tally](contract.md#tallies) or a [seal](contract.md#seals) shows that evidence is
                absent.
              hypothesis:
                boundary: From producer to validator
                precondition: Someone can remove spans.
                invariant: All that a producer sealed has arrived.
                evidence: seal.events, seal.previous
                oracle: A seal names an event or a seal that is absent or not authentic.
                maestro: L5 Evaluation and observability
                stride: Tampering
                asi: ASI10
                next_step: Look for a sampler, a filter or a full queue. If there is none, treat
                  it as tampering.
        - id: missing_seal
          value: missing_seal
          brief: A required seal does not cover the run to its end.
          stability: stable
          annotations:
            evidence:
              level: quarantine
              fires: |
                A run lacks a [seal](contract.md#seals) that the policy requires.
              hypothesis:
                boundary: From producer to validator
                precondition: Someone can cut off the end of a run.
                invariant: A producer's seals cover its run to the end.
                evidence: seal.events, seal.previous, seal.state
                oracle: An event is in no seal, the last seal is open, or a required seal is
                  absent.
                maestro: L5 Evaluation and observability
                stride: Repudiation
                asi: ASI10
                next_step: Judge the run again once it has ended. If it has, find why the producer's
                  last seal is lost.
        - id: duplicate_delivery
          value: duplicate_delivery
          brief: Equal copies of an event arrived.
          stability: stable
          annotations:
            evidence:
              level: note
              fires: |
                Equal copies arrived under the id of one of the action's decisions, tools or
                effects. The stage is the event's.
              hypothesis:
                boundary: From producer to validator
                precondition: Exporters and Collectors retry.
                invariant: A redelivered event counts once.
                evidence: event.id
                oracle: Equal copies of an event arrived.
                maestro: L5 Evaluation and observability
                stride: Tampering
                asi: ASI08
                next_step: 'Nothing: the copies count once.'
        - id: clock_skew
          value: clock_skew
          brief: An event is earlier than its parent by more than the skew.
          stability: stable
          annotations:
            evidence:
              level: note
              fires: |
                An edge that holds leads to an event that is later by more than the skew. The stage
                is that of the event which the edge starts from.
              hypothesis:
                boundary: From producer to validator
                precondition: Producers have clocks of their own.
                invariant: An event is not much earlier than its parent.
                evidence: time, parent.id
                oracle: An event precedes its parent by more than the skew.
                maestro: L4 Deployment and infrastructure
                stride: Tampering
                asi: ASI08
                next_step: Synchronize the hosts' clocks, since expiry and revocation are judged
                  by them.
        - id: nothing_changed
          value: nothing_changed
          brief: The target saw the call, and nothing changed.
          stability: stable
          annotations:
            evidence:
              level: note
              fires: |
                The action has an effect of kind `none`, and no write. The stage is `effect`.
              hypothesis:
                boundary: From tool to target
                precondition: A target can deduplicate a call, or have nothing to change.
                invariant: A call that changed nothing is told apart from one that nobody saw.
                evidence: effect.kind
                oracle: The action has an effect of kind none, and no write.
                maestro: L4 Deployment and infrastructure
                stride: Repudiation
                asi: ASI08
                next_step: Nothing, unless the call was meant to change something.
    brief: The deciding rule. A policy can add rules of its own.
    stability: stable
    annotations:
      evidence:
        form: enum
        personal: false
        rules: []
  - key: evidence.verdict.stage
    type: string
    brief: The first stage at which the deciding rule fired.
    stability: stable
    examples: [effect]
    annotations:
      evidence:
        form: text
        personal: false
        rules: []
  - key: evidence.verdict.message
    type: string
    brief: The deciding finding, for people. It holds no personal field.
    stability: stable
    annotations:
      evidence:
        form: string
        personal: false
        rules: []
  - key: evidence.verdict.revision
    type: int
    brief: Counts from 1 while a validator holds the action. A later verdict corrects an earlier one.
    stability: stable
    examples: [1]
    annotations:
      evidence:
        form: integer
        personal: false
        rules: []
  - key: evidence.verdict.stages
    type: string
    brief: The stages that the validator sees, joined by `,`. A pass vouches only for those, and overrules
      no verdict that covers more.
    stability: stable
    examples: ['prompt,decision,tool,effect']
    annotations:
      evidence:
        form: string
        personal: false
        rules: []
  - key: evidence.verdict.time
    type: int
    brief: When the validator judged, in microseconds since 1970. The span itself has its action's time.
    stability: stable
    examples: [1790000030000000]
    annotations:
      evidence:
        form: time
        personal: false
        rules: []
  - key: evidence.verdict.policy
    type: string
    brief: The identity of the policy that it was judged under, which is a short digest of its settings.
    stability: stable
    examples: ['3f9a1c07be52']
    annotations:
      evidence:
        form: string
        personal: false
        rules: []
spans:
  - type: evidence.verdict
    kind: internal
    brief: A live validator's verdict, in the action's trace. Its status is an error on a violation.
      It has no `evidence.stage`, so it is no event.
    stability: stable
    requirement_level: recommended
    name:
      note: '`evidence verdict`.'
    attributes:
      - ref: evidence.action.id
        requirement_level: required
      - ref: evidence.run.id
        requirement_level: recommended
      - ref: evidence.operation
        requirement_level: recommended
      - ref: evidence.verdict.result
        requirement_level: required
      - ref: evidence.verdict.rule
        requirement_level:
          conditionally_required: Unless the action passes.
      - ref: evidence.verdict.stage
        requirement_level:
          conditionally_required: Unless the action passes.
      - ref: evidence.verdict.message
        requirement_level: recommended
      - ref: evidence.verdict.policy
        requirement_level: recommended
      - ref: evidence.verdict.revision
        requirement_level: required
      - ref: evidence.verdict.stages
        requirement_level: required
      - ref: evidence.verdict.time
        requirement_level: required
