"""The items of `sources.trail`, which say how an argument's value was traced to a prompt."""

from typing import NamedTuple

# The value is the whole of a field, in a source that the application has not classed.
UNCLASSED = "unclassed"
# The prompt could not be read, or was forgotten, and so may have held the value.
UNREAD = "unread"
# The value is an address that a tool gave, and bears a name that the user gave for the same call.
NAMED = "named"
# The value is a plain word, and a server's description of itself or its tools has that word too.
WORD = "word"
# The call lacks one of its `controls`, and the value is in an argument that may have replaced it.
UNDECLARED = "undeclared"
UNPROVEN = (UNCLASSED, UNREAD, NAMED, WORD, UNDECLARED)
# The value is the whole of a field that is not trusted, a link in a field, or other text.
FIELD, LINK, TEXT = "field", "link", "text"


class Trail(NamedTuple):
    how: str
    prompt_id: str
    argument: str = ""
    # The path in the prompt, as `trusted_fields` spells it.
    field: str = ""

    def __str__(self) -> str:
        return " ".join(self).rstrip()


def read_trail(item: str) -> Trail:
    return Trail(*f"{item} ".split(" ")[:4])
