# The log records in which agents say who allowed a tool call, and how it ended. `make generate`
# writes this table into both validators. docs/proxy.md explains it.
# A source of `user_*` can be an earlier grant, so no logged decision names an approver.
# Weaver has no place for such a table, so it is the annotation of the attribute that marks the events.
file_format: definition/2
attributes:
  - key: evidence.logged
    type: string
    brief: >-
      On an event that was made from an agent's log record: the kind of log. Such an event binds
      nothing, and so needs no key, digest, principal, policy version, write limit or expiry.
    stability: stable
    examples: [claude-code]
    annotations:
      evidence:
        form: id
        personal: false
        rules: ['*']
        excuses: [key.id, arguments.digest, principal, policy.version, writes.max, decision.expires]
        # `decided` and `ended` are names of records. `session` to `success` are names of attributes.
        # `allow`, `deny` and `ask` are patterns over `outcome`.
        logs:
          - name: claude-code
            decided: claude_code.tool_decision
            ended: claude_code.tool_result
            session: session.id
            call_id: tool_use_id
            tool: tool_name
            outcome: decision
            source: source
            success: success
            allow: [accept]
            deny: [reject]
            # An MCP server is told the call's id and not the session's, so these go by the first alone.
            sessionless_tools: [mcp_tool, mcp__*]
            # A call that was refused has a tool span too.
            traces_refusals: true
          - name: codex
            decided: codex.tool_decision
            ended: codex.tool_result
            session: conversation.id
            call_id: call_id
            tool: tool_name
            outcome: decision
            source: source
            success: success
            allow: [approved*]
            deny: [denied*, abort, timed_out]
            # A call that was refused ends as a failure too.
            fails_refusals: true
          # OpenTelemetry's proposal. Any agent may send it, so the component is the service's name.
          - name: gen-ai
            decided: gen_ai.tool.call.decision
            session: gen_ai.conversation.id
            call_id: gen_ai.tool.call.id
            tool: gen_ai.tool.name
            outcome: gen_ai.tool.call.decision.outcome
            allow: [allow]
            deny: [deny]
            ask: [require_approval]
            named_by_service: true
