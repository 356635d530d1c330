"""What a pass does not show if a proxy made its decision."""

from collections.abc import Iterable

from otel_evidence.contract import proxied
from otel_evidence.validate import Action

_PROMPT_UNSEEN = (
    "the prompt was not seen in {}, which a proxy recorded, "
    "so nothing shows whether the user or some other text chose the arguments"
)
_HOST_TRUSTED = (
    "--trust-host took the host's request for the decision in {}; "
    "that shows whether the server did what was asked, and not that anybody approved"
)


def proxy_warnings(actions: Iterable[Action]) -> list[str]:
    unseen = trusted = 0
    for action in actions:
        reasons = {
            event.decision_reason
            for event in action.events
            if event.custom and (proxied.PROMPT_FIELD, proxied.UNSEEN) in event.custom
        }
        unseen += bool(reasons)
        trusted += proxied.HOST_REQUEST in reasons
    counted = ((_PROMPT_UNSEEN, unseen), (_HOST_TRUSTED, trusted))
    return [words.format(f"{n:,} action{'s' * (n > 1)}") for words, n in counted if n]
