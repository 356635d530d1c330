"""Drafts the trusted fields: those that hold the keys which controlling arguments take.

A field is never trusted for what one sample happened to have in it. Its name must say so too.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from otel_evidence.contract.samples import ANY_KEY, Value
from otel_evidence.drafting import naming
from otel_evidence.drafting.sample import Sample
from otel_evidence.drafting.toml_text import comment, review, setting

# A tool with one of these words in its name returns a document, whose writer chose its fields.
_DOCUMENTS = frozenset(("web", "webpage", "page", "url", "http", "fetch", "browse", "download"))
# The members of an object of such a name are as much its writer's as a text would be.
_WRITTEN = frozenset(("body", "content", "payload", "input", "metadata", "text"))
_KEY_SHAPES = frozenset(("number", "id", "word", "email"))


def lines(sample: Sample, controlling: Mapping[str, Sequence[str]]) -> Iterator[str]:
    """`controlling` has each tool's arguments that an outsider must not choose."""
    values = [
        value
        for name, tool in sample.tools.items()
        for call in tool.calls.values()
        for value in call["arguments"]
        if value["path"] in controlling[name]
    ]
    trusted: dict[str, set[str]] = defaultdict(set)
    supplied: dict[str, set[str]] = defaultdict(set)
    for source, path, argument in sorted(_candidates(sample, values)):
        if _holds_keys(sample, source, path, argument):
            trusted[source].add(path)
            supplied[source].add(argument)
    refused = {
        (value["path"], *value["found_in"][0])
        for value in values
        if value.get("found_in")
        and not any(path in trusted.get(source, ()) for source, path in value["found_in"])
    }
    if trusted or refused:
        yield from ("", "[trusted_fields]")
    for source, fields in trusted.items():
        arguments = ", ".join(sorted(supplied[source]))
        yield from review(f"They supply {arguments}. Keep those that no outsider can set.")
        yield setting(source, sorted(fields))
    for argument, source, path in sorted(refused):
        place = f"{path} of {source}" if path else source
        yield from comment(f"Not trusted, as it may be free text: {place}, which gave {argument}.")


def _candidates(sample: Sample, values: Sequence[Value]) -> set[tuple[str, str, str]]:
    """Each source and field, with an argument that took its value or has its name."""
    found = {(*holder, value["path"]) for value in values for holder in value.get("found_in", ())}
    for argument in {value["path"] for value in values if naming.is_id_of_a_kind(value["path"])}:
        wanted = naming.nouns(argument)
        found.update((*each, argument) for each in sample.shapes if naming.nouns(each[1]) == wanted)
    return found


def _holds_keys(sample: Sample, source: str, path: str, argument: str) -> bool:
    if ANY_KEY in source or _is_document(sample, source) or path.endswith(ANY_KEY):
        return False
    if naming.is_prose(path) or not sample.shapes[source, path] <= _KEY_SHAPES:
        return False
    if not _WRITTEN.isdisjoint(path.lower().split(".")[:-1]):
        return False
    # As the list `orders` holds each `order_id`, and `payment_methods` has each `payment_id`.
    is_of_its_kind = naming.nouns(path)[:1] == naming.nouns(argument)[:1]
    return naming.is_key(path) or (is_of_its_kind and naming.is_id_of_a_kind(argument))


def _is_document(sample: Sample, source: str) -> bool:
    if not source.startswith("tool:"):
        return True
    name = source.removeprefix("tool:")
    found, tool = set(naming.words(name)), sample.tools.get(name)
    is_given_a_place = tool and any(shapes & {"url", "path"} for shapes in tool.shapes.values())
    return bool(is_given_a_place or found & _DOCUMENTS or {"read", "file"} <= found)
