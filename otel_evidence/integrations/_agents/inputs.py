"""Labels each message that a model is shown, once in a run, by who really wrote it."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Literal, NamedTuple, cast

from otel_evidence.contract import names
from otel_evidence.contract.canonical import UnencodableError
from otel_evidence.integrations._agents.arguments import parsed
from otel_evidence.integrations._agents.setup import Position, Setup, position
from otel_evidence.integrations._agents.steps import Steps
from otel_evidence.record.core import core
from otel_evidence.record.history import LASTING
from otel_evidence.record.leaves import leaves
from otel_evidence.record.run import Origin, Prompt, Run, history_of
from otel_evidence.record.tools import Tool

_TEXT_BLOCKS = ("text", "input_text", "output_text")


class Message(NamedTuple):
    """`role` is what the framework says. `other` is text that it or a tool slipped in.

    A model's call and its result both have `tool` and `call_id`.
    """

    role: Literal["user", "system", "model", "tool", "other"]
    content: object
    tool: Tool | None = None
    call_id: str = ""
    # Who wrote it, where that is known not to be what its role says.
    author: Literal["model", "other"] | None = None


def label(setup: Setup, agent: str, messages: Iterable[Message]) -> Steps[None]:
    if (here := position()) is None:
        return
    run, point = here.run, setup.point
    # What the point refused, or never heard of, is put to it again when the agent is run again.
    if point and run.depth:
        if not history_of(run).noted(started := f"agent:{here.name}:{_digest(run, agent)}"):
            yield point.on_delegate(run, agent)
        history_of(run).note(started, "1")
    # Under the lock, so that a parallel call is never decided on before its inputs are recorded.
    with history_of(run).lock:
        unlabelled = _unlabelled(here, messages)
        labelled = [found for pair in unlabelled if (found := _label_one(here, *pair))]
        for prompt, content, origin, source in labelled if point else ():
            history_of(run).note(_untold_note(run, content), f"{prompt.id} {origin} {source}")
    if point:
        for prompt, content, origin, source in labelled:
            yield point.on_prompt(run, prompt, content, origin, source)
            history_of(run).note(_untold_note(run, content), "")


def label_result(here: Position, tool: str, call_id: str, result: object) -> Prompt | None:
    """Labels a result as its tool gave it, since the message that the model gets may be flat.

    That message is labelled if it says something else, as after an exception or a hook's change.
    """
    run, content = here.run, without_blocks(result)
    spellings = () if result is None else (content, str(result))
    digests = [_digest(run, spelling) for spelling in spellings]
    history_of(run).note(_result_note(here, call_id), " ".join(digests))
    for spelling, digest in zip(spellings, digests, strict=True):
        _note_outside(run, spelling, digest)
    return None if result is None else _prompt(run, content, "tool_output", f"tool:{tool}", [])


def without_blocks(content: object) -> object:
    """Takes text out of the content blocks that frameworks wrap it in."""
    blocks: list[Any] = content if isinstance(content, list) else [content]
    if not any(map(_is_text_block, blocks)):
        return content
    opened = [block["text"] if _is_text_block(block) else block for block in blocks]
    return opened[0] if len(opened) == 1 else opened


def _unlabelled(
    here: Position, messages: Iterable[Message]
) -> Iterator[tuple[Message, Message | None]]:
    """Leaves out the results that `label_result` had, and gives each other one with its call.

    Some models use a call id again, so one execution stands for one message only.
    """
    history = history_of(here.run)
    calls: dict[str, Message] = {}
    uses: Counter[str] = Counter()
    for message in messages:
        if message.role != "tool" or not (call_id := message.call_id):
            calls[message.call_id] = message
            yield message, None
            continue
        uses[call_id] += 1
        note = _result_note(here, call_id)
        if not _is_new(here.run, f"{note}:{uses[call_id]}:{_digest(here.run, message.content)}"):
            if history.noted(_untold_note(here.run, without_blocks(message.content))):
                yield message, None
        elif labelled := history.noted(note):
            history.note(note, "")
            if _digest(here.run, without_blocks(message.content)) not in labelled:
                yield message, None
        else:
            yield message, calls.get(call_id)


def _label_one(
    here: Position, message: Message, call: Message | None
) -> tuple[Prompt, object, Origin, str] | None:
    run, tool = here.run, message.tool.name if message.tool else ""
    if not (content := without_blocks(message.content)):
        return None
    digest = _digest(run, content)
    if not _is_new(run, seen := f"{message.role}:{tool}:{min(run.depth, 1)}:{digest}"):
        if not (untold := history_of(run).noted(f"untold:{digest}")):
            return None
        prompt_id, told_as, source = untold.split(" ", 2)
        return Prompt(prompt_id), content, cast(Origin, told_as), source
    if message.author == "other" and not history_of(run).noted(f"sentence:{digest}"):
        message = message._replace(role="other")
        history_of(run).note(seen, LASTING)  # Seen anew, it would pass for what its role says.
    if "model" in (message.role, message.author):
        _note_sentences(run, content)
        return None
    if call and call.tool:
        # It was made in an earlier run. A value that the agent chose then is not its echo's.
        with core(run).producer.recording("an earlier call", run.id):
            core(run).sources(call.tool, parsed(call.content))
    if (found := _origin(here, message, digest)) is None:
        return None
    origin, lineage = found
    if message.role in ("tool", "other"):
        _note_outside(run, content, digest)
    source = f"tool:{tool}" if tool else f"message:{message.role}"
    return _prompt(run, content, origin, source, lineage), content, origin, source


def _prompt(
    run: Run, content: object, origin: Origin, source: str, lineage: list[Prompt]
) -> Prompt:
    with history_of(run).lock:
        prompt = run.prompt(content, origin=origin, source=source, derived_from=lineage)
        history_of(run).mark_labelled(prompt.id)
    return prompt


def _is_text_block(block: object) -> bool:
    return (
        isinstance(block, Mapping)
        and block.get("type") in _TEXT_BLOCKS
        and isinstance(block.get("text"), str)
        and block.keys() <= {"type", "text", "id", "index", "annotations", "logprobs", "extras"}
    )


def _origin(here: Position, message: Message, digest: str) -> tuple[Origin, list[Prompt]] | None:
    """None for a message that is labelled already, whole or in its parts."""
    run, instruction = here.run, core(here.run).instruction[1]
    if message.role == "tool":
        return "tool_output", []
    if message.role == "other":
        return "external", []
    if here.caller:  # its instructions too, which the calling tool may have made of its arguments
        listed = here.caller.receipt and core(here.caller.receipt).event.get(names.SOURCES)
        return "agent_generated", [Prompt(each) for each in str(listed or "").split(",") if each]
    if _is_composed(run, message, digest) or history_of(run).noted(f"outside:{digest}"):
        return None
    if here.is_called and message.role == "user":
        return "a2a_inbound", []
    if history_of(run).noted(f"sentence:{digest}") or (run.depth and message.role == "user"):
        return ("agent_generated", [Prompt(instruction)]) if instruction else ("a2a_inbound", [])
    return "user_input" if message.role == "user" else "system", []


def _is_composed(run: Run, message: Message, digest: str) -> bool:
    """Trusting such a message whole would make the documents and memories in it trusted too."""
    stated = [
        prompt
        for prompt_id, prompt in history_of(run).prompts.rows().items()
        if names.CONTENT_DIGEST in prompt and not history_of(run).is_labelled(prompt_id)
    ]
    if any(prompt[names.CONTENT_DIGEST] == digest for prompt in stated):
        return True
    kinds = {None if names.MEMORY_OWNER in p else p[names.SOURCE_ORIGIN] for p in stated}
    if message.role == "user":
        return not run.depth and bool(kinds & {"user_input", "a2a_inbound"})
    return bool(kinds - {"user_input"})


def _note_sentences(run: Run, content: object) -> None:
    """So that they are known for the model's if an application passes one on as a user's message.

    Single words are left out, because a user may well answer with one that the model offered.
    """
    for text in (content, *(text for _, text in leaves(content))):
        if _has_words(text):
            history_of(run).note(f"sentence:{_digest(run, text)}", "1")


def _note_outside(run: Run, content: object, digest: str) -> None:
    """The same for outside text, as when a guardrail's agent is given a tool's result."""
    if _has_words(content):
        history_of(run).note(f"outside:{digest}", "1")


def _has_words(text: object) -> bool:
    return isinstance(text, str) and " " in text.strip()


def _untold_note(run: Run, content: object) -> str:
    return f"untold:{_digest(run, content)}"


def _is_new(run: Run, name: str) -> bool:
    with history_of(run).lock:
        if history_of(run).noted(name):
            return False
        history_of(run).note(name, "1")
        return True


def _result_note(here: Position, call_id: str) -> str:
    return f"result:{here.name}:{call_id}"


def _digest(run: Run, content: object) -> str:
    try:
        return history_of(run).key.digest("content", content)
    except UnencodableError:
        return history_of(run).key.digest("content", ascii(content))
