"""The limits on input. Each is far above real use, and whatever passes one counts as damage.

Too many spans or items, or too deep a value, cost only their record. Past any other limit, the
rest of the file is not read.
"""

MIB = 1024 * 1024

# One span of a JSON file, one request of a protobuf file, or one request to the receiver.
MAX_RECORD_BYTES = 64 * MIB
# Commas and opening brackets in one span of JSON. Tiny values take far more memory than text.
MAX_RECORD_VALUES = 2_000_000
# In one protobuf message, or one request to the receiver. Items are attributes, their array
# elements, events, links, scopes and resources.
MAX_REQUEST_SPANS = 250_000
MAX_REQUEST_ITEMS = 2_000_000
# Arrays and maps inside one attribute value.
MAX_NESTING = 32
# A compressed file may expand to the allowance plus this many times its own size.
MAX_EXPANSION = 1000
EXPANSION_ALLOWANCE = 64 * MIB
# One reply from Jaeger or Tempo, decompressed. It waits in a temporary file.
MAX_REPLY_BYTES = 4096 * MIB
# Reading a file stops here, because what is left is unlikely to be spans.
MAX_DAMAGED_RECORDS = 10_000
