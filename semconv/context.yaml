# The context token travels beside a call, never on a span.
file_format: definition/2
attributes:
  - key: evidence.context
    type: string
    brief: Tells a server or a witness which action it serves. It holds ids alone.
    stability: stable
    examples: [v1~4b8a~82dc~8929~5e1f07ab]
    annotations:
      evidence:
        form: string
        personal: false
        rules: []
        carriers:
          http_header: Evidence-Context
          mcp_meta_key: otel-evidence/context
          mcp_receipt_meta_key: otel-evidence/receipt
          mcp_questions_meta_key: otel-evidence/other-questions
    note: The token is `v1~RUN~ACTION~PARENT~KEY`, where PARENT is the id of the tool event that makes
      the call and KEY is the id of the digest key. `~TRACE~SPAN`, in hex, may follow, to put the
      receiver's events in the caller's trace. A further part `pseudonyms` asks the receiver to record
      principals as pseudonyms. A reader ignores any other, and treats a token of
      any other form as absent.
