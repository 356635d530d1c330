"""How a proxy's decision says what it could not see. No rule reads these; reports do."""

# A custom field, and its value on a decision that was made without the user's words.
PROMPT_FIELD, UNSEEN = "proxy.prompt", "unseen"
# The reason of a decision that only repeats the host's request.
HOST_REQUEST = "host_request"
