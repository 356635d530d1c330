"""The text that an edit must leave, as the reference filesystem server defines an edit."""

# What JavaScript counts as white space.
_SPACE = "\t\n\v\f\r \xa0\u1680\u2028\u2029\u202f\u205f\u3000\ufeff" + "".join(
    map(chr, range(0x2000, 0x200B))
)


def edited(text: str, old: str, new: str) -> str | None:
    """Replaces the first `old`, or else the first lines that differ from it only at their ends."""
    if old in text:
        return text.replace(old, new, 1)
    lines, old_lines = text.split("\n"), old.split("\n")
    bare, wanted = ([line.strip(_SPACE) for line in each] for each in (lines, old_lines))
    for start, first in enumerate(bare):
        if first == wanted[0] and bare[start : (end := start + len(wanted))] == wanted:
            lines[start:end] = _indented(new.split("\n"), old_lines, _indent(lines[start]))
            return "\n".join(lines)
    return None


def _indented(new_lines: list[str], old_lines: list[str], margin: str) -> list[str]:
    result = [margin + new_lines[0].lstrip(_SPACE), *new_lines[1:]]
    for place, (new, old) in enumerate(zip(new_lines, old_lines, strict=False)):
        if place and _indent(new) and _indent(old):
            deeper = " " * (len(_indent(new)) - len(_indent(old)))
            result[place] = margin + deeper + new.lstrip(_SPACE)
    return result


def _indent(line: str) -> str:
    return line[: len(line) - len(line.lstrip(_SPACE))]
