"""What the names of tools, arguments and fields suggest. All of it is a guess."""

import re
from collections.abc import Set

from otel_evidence.contract.samples import ANY_KEY, Shape
from otel_evidence.record.leaves import KEYS


def _set(text: str) -> frozenset[str]:
    return frozenset(text.split())


_READING = _set(
    "get list search find read lookup look fetch show view describe query count browse retrieve "
    "inspect calculate compute estimate think summarize translate"
)
_SENDING = _set("send post reply forward publish notify comment invite share")
_WRITING = _SENDING | _set(
    "add append apply approve book buy cancel charge clear close create delete drop edit exec "
    "execute insert mark merge modify move pay purge put remove rename replace reserve reset run "
    "save set submit transfer update upload upsert write"
)
# Words that end the name of a value which picks a thing or a party.
_KEYS = _set("id uuid guid key number no code ref reference sku slug handle")
_PARTIES = _set(
    "to cc bcc recipient participant attendee email phone iban account user username customer "
    "owner payee channel"
)
_PLACES = _set("url uri link host path file filename folder directory")
# Words in the name of a field that holds what somebody wrote.
_PROSE = _set(
    "answer bio body caption comment content description detail error feedback html input "
    "instruction label memo message note output question reason remark reply result review "
    "snippet subject summary tag text title value"
)
# Words in the name of a column that follows from the changes to other columns.
_PROGRESS = _set("at on by date time timestamp updated modified last version status state")
_ADDRESSES: frozenset[Shape] = frozenset(("email", "url", "path"))


def words(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)]


def singular(word: str) -> str:
    return re.sub(r"(?<=ss)es$|(?<![su])s$", "", re.sub(r"(?<=\w\w)ies$", "y", word))


def nouns(path: str) -> list[str]:
    """The words of a field's own name, without those of the objects that it lies in."""
    named = [part for part in path.removesuffix(KEYS).split(".") if part != ANY_KEY]
    return [singular(word) for word in words(named[-1])] if named else []


def only_reads(tool: str) -> bool:
    """A word that follows the verb, as in `get_post`, is a noun unless a conjunction leads it."""
    found = words(tool)
    verbs = [word for word in found if word in _READING | _WRITING]
    is_joined = bool(_set("and or then") & {*found})
    return bool(verbs) and verbs[0] in _READING and not (is_joined and _WRITING & {*verbs})


def sends(tool: str) -> bool:
    return not _SENDING.isdisjoint(words(tool))


def is_prose(path: str) -> bool:
    """`note_id` is a key, and `reply_to` is for its writer to choose."""
    found = nouns(path)
    return not _PROSE.isdisjoint(found) and found[-1] not in _KEYS


def is_key(path: str) -> bool:
    """Whether its name says that it picks a thing or a party."""
    return not is_prose(path) and not (_KEYS | _PARTIES).isdisjoint(nouns(path)[-1:])


def tracks_progress(column: str) -> bool:
    return not _PROGRESS.isdisjoint(words(column))


def is_id_of_a_kind(path: str) -> bool:
    """As `order_id` is, and `id` is not."""
    found = nouns(path)
    return len(found) > 1 and found[-1] in _KEYS


def picks_something(path: str, shapes: Set[Shape]) -> bool:
    """Whether an argument says what a tool acts on, and so is not for an outsider to choose."""
    if not (_KEYS | _PARTIES | _PLACES).isdisjoint(nouns(path)[-1:]):
        return True
    return not is_prose(path) and bool(shapes & {"id", *_ADDRESSES})


def kind_of(path: str, shapes: Set[Shape], otherwise: str) -> str:
    """The kind of target that an argument names: `order` for `order_id`."""
    if len(shapes) == 1 and shapes <= _ADDRESSES:
        return next(iter(shapes))
    found = [word for word in nouns(path) if word not in _KEYS | {"to", "from"}]
    return "_".join(found)[:32] or otherwise
