file_format: definition/2
attributes:
  - key: evidence.sample
    type: string
    brief: >-
      On the prompts and calls of a sample run: JSON from which `init` drafts settings. It has names,
      the shapes of values, and keyed digests. No validator reads it.
    stability: stable
    examples: ['{"account":["id"]}']
    annotations:
      evidence:
        form: string
        personal: false
        rules: []
    note: Only the release that wrote it need be able to read it.
