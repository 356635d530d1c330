"""What a pass does not show if a proxy made its decision."""

from collections.abc import Mapping

from otel_evidence.contract import proxied
from otel_evidence.report.text import counted
from otel_evidence.validate import Action

_PROMPT_UNSEEN = (
    "the prompt was not seen in {}, which a proxy recorded, "
    "so nothing shows whether the user or some other text chose the arguments"
)
_HOST_TRUSTED = (
    "--trust-host took the host's request for the decision in {}; "
    "that shows whether the server did what was asked, and not that anybody approved"
)


def proxy_marks(action: Action) -> list[str]:
    """The warnings that it adds to."""
    reasons = [
        event.decision_reason
        for event in action.events
        if event.custom and (proxied.PROMPT_FIELD, proxied.UNSEEN) in event.custom
    ]
    if not reasons:
        return []
    return [_PROMPT_UNSEEN, _HOST_TRUSTED] if proxied.HOST_REQUEST in reasons else [_PROMPT_UNSEEN]


def proxy_warnings(marks: Mapping[str, int]) -> list[str]:
    return [words.format(counted(count, "action")) for words, count in marks.items()]
