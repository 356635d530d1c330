"""Tells the question that confirms a call from a server's other questions, and reads its answer."""

import json
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass

from otel_evidence.contract import names
from otel_evidence.integrations._mcp.wire import Json, as_json, meta_of, with_meta

# The parameters of an elicitation, or None where they are not known, and the response to it.
Reply = tuple[Json | None, object]


@dataclass(frozen=True)
class Confirmation:
    """`field` is the boolean of the form that says yes. With None, accepting any form does."""

    field: str | None

    def answer(self, replies: Iterable[Reply]) -> bool | None:
        """Whether the user said yes to the call. None if these replies do not say."""
        answers = {self._answer(question, as_json(response)) for question, response in replies}
        return False if False in answers else True in answers or None

    def is_asked_by(self, question: Json) -> bool:
        # In URL mode, `accept` only consents to opening a link.
        is_form = question.get("mode", "form") == "form" and "requestedSchema" in question
        return is_form and (self.field is None or self.field in _fields(question))

    def _answer(self, question: Json | None, response: Json) -> bool | None:
        if question is not None and not self.is_asked_by(question):
            return None
        if response.get("action") != "accept":
            # A confirmation that ends in an error was not given.
            return False if question or response.get("action") in ("decline", "cancel") else None
        content = as_json(response.get("content"))
        if self.field is not None and self.field in content:
            return content[self.field] is True
        if question is None:  # Only the answer to a form has content.
            return True if self.field is None and response.get("content") is not None else None
        return self.field is None or as_json(_fields(question)[self.field]).get("default") is True


def questions_in(result: Json) -> dict[str, Json]:
    asked = as_json(result.get("inputRequests"))
    return {key: as_json(as_json(request).get("params")) for key, request in asked.items()}


def replies_in(params: Json, questions: Json) -> list[Reply]:
    """Leaves out those that the client has marked as answers to other questions."""
    others: object = []
    with suppress(ValueError, TypeError, RecursionError):
        others = json.loads(meta_of(params).get(names.MCP_QUESTIONS_META_KEY, "[]"))
    return [
        (questions.get(key), response)
        for key, response in as_json(params.get("inputResponses")).items()
        if not (isinstance(others, list) and key in others)
    ]


def marking_others(params: Json, confirmation: Confirmation, questions: Json) -> Json:
    """A server keeps nothing between rounds, so its hook cannot know what a key asked."""
    answered = as_json(params.get("inputResponses")).keys() & questions.keys()
    others = sorted(key for key in answered if not confirmation.is_asked_by(questions[key]))
    return (
        with_meta(params, {names.MCP_QUESTIONS_META_KEY: json.dumps(others)}) if others else params
    )


def _fields(question: Json) -> Json:
    return as_json(as_json(question.get("requestedSchema")).get("properties"))
