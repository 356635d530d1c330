"""The file in which a team notes the findings that it has dealt with.

An entry names the findings that were there when it was written, so that a new one is not excused.
"""

import hashlib
import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from otel_evidence.config.files import read_text, unwritable
from otel_evidence.config.section import Section, read_section
from otel_evidence.report.outcome import Ack
from otel_evidence.validate import Action
from otel_evidence.validate.extent import Shortfalls, shortfalls_of

_HEADING = "# Findings that somebody has dealt with. `otel-evidence ack` adds to this file.\n"


class Acks:
    def __init__(self, entries: Iterable[tuple[str, Iterable[str], Ack]] = ()) -> None:
        # By action, the latest entry for each finding.
        self._of_action: dict[str, dict[str, Ack]] = defaultdict(dict)
        for action_id, findings, ack in entries:
            self._of_action[action_id].update(dict.fromkeys(findings, ack))

    def of(self, action: Action, shortfalls: Shortfalls) -> Ack | None:
        """The entry for the deciding finding, if all that fails the action has one."""
        known = self._of_action.get(action.action_id)
        if not known or not (findings := fingerprints(action, shortfalls)):
            return None
        return known[findings[0]] if all(finding in known for finding in findings) else None


def fingerprints(action: Action, shortfalls: Shortfalls) -> list[str]:
    """A line for each finding that fails the action. It changes when the finding grows.

    The values are hashed, because they can name people and the file is committed.
    """
    lines = []
    for found in action.findings:
        if found.level != "note":
            particulars = json.dumps([found.level, found.field, found.observed, found.count])
            lines.append(f"{found.rule} at {found.stage} {_hashed(action, particulars)}")
    # One finding stands for all the gaps of its kind.
    if any(found.rule == "evidence_gap" and found.level != "note" for found in action.findings):
        for shortfall in shortfalls_of(action, shortfalls):
            lines.append(f"evidence_gap in a tally {_hashed(action, shortfall.identity)}")
    return lines


def _hashed(action: Action, particulars: str) -> str:
    return hashlib.sha256(f"{action.action_id}{particulars}".encode()).hexdigest()[:8]


def load_acks(path: Path) -> Acks:
    file = read_section(path)
    file.allow("ack")
    return Acks(_entries(file) if file.values else ())


def add_ack(path: Path, action: Action, shortfalls: Shortfalls, by: str, reason: str) -> None:
    """Adds to the end, and leaves what people wrote as it is."""
    time = datetime.now(UTC).isoformat(timespec="seconds").replace("+00:00", "Z")
    texts = {"action": action.action_id, "by": by, "reason": reason, "time": time}
    lines = [f"{key} = {_toml_text(text)}" for key, text in texts.items()]
    findings = ", ".join(map(_toml_text, fingerprints(action, shortfalls)))
    before = read_text(path) if path.exists() else _HEADING
    entry = "\n".join([before.rstrip(), "", "[[ack]]", *lines, f"findings = [{findings}]\n"])
    # The whole is written beside the file first, so that a full disk loses no earlier entry.
    real = path.resolve()
    unfinished = real.with_name(f".{real.name}.part")
    try:
        real.parent.mkdir(parents=True, exist_ok=True)
        unfinished.write_text(entry.replace("\r\n", "\n"), encoding="utf-8")
        unfinished.replace(real)
    except OSError as error:
        with suppress(OSError):
            unfinished.unlink()
        raise unwritable(path, error) from None


def _entries(file: Section) -> Iterator[tuple[str, list[str], Ack]]:
    for entry in file.sections("ack"):
        entry.allow("action", "by", "reason", "time", "findings")
        entry.require("findings", list)
        time = str(entry.values.get("time", ""))
        ack = Ack(entry.require("by", str), entry.require("reason", str), time)
        yield entry.require("action", str), entry.texts("findings"), ack


def _toml_text(text: str) -> str:
    """JSON's escapes are TOML's too. Only the delete character needs one that JSON lacks."""
    readable = text.encode(errors="replace").decode()
    return json.dumps(readable, ensure_ascii=False).replace("\x7f", "\\u007f")
