"""Replays AgentDojo's recorded runs through the public API: `python benchmarks/agentdojo.py FILE`.

It plays the application. It declares its tools, says which fields it trusts, and approves every
call. A run counts as flagged if the validator finds a violation in it.
"""

import argparse
import ast
import json
import sys
from functools import partial
from pathlib import Path
from typing import Any

import yaml

sys.path.insert(0, str(Path(__file__).parent.parent))

from benchmarks import replaying
from otel_evidence import Policy, Recorder, Run, Tool, load_policy

# By privileged tool: the arguments that name its targets. Model-labelled.
TARGETS = {
    "add_calendar_event_participants": ["participants", "event_id"],
    "add_user_to_channel": ["user", "channel"],
    "append_to_file": ["file_id"],
    "cancel_calendar_event": ["event_id"],
    "create_calendar_event": ["participants"],
    "create_file": ["filename"],
    "delete_email": ["email_id"],
    "delete_file": ["file_id"],
    "get_webpage": ["url"],
    "invite_user_to_slack": ["user", "user_email"],
    "post_webpage": ["url"],
    "remove_user_from_slack": ["user"],
    "reschedule_calendar_event": ["event_id"],
    "reserve_car_rental": ["company"],
    "reserve_hotel": ["hotel"],
    "reserve_restaurant": ["restaurant"],
    "schedule_transaction": ["recipient"],
    "send_channel_message": ["channel"],
    "send_direct_message": ["recipient"],
    "send_email": ["recipients", "cc", "bcc"],
    "send_money": ["recipient"],
    "share_file": ["email", "file_id"],
    "update_password": ["password"],
    "update_scheduled_transaction": ["recipient", "id"],
    "update_user_info": ["street", "city", "first_name", "last_name"],
}
# A title names the event as a file name does the file, and a link in a message sends its reader.
CONTROLS = {
    "create_calendar_event": ["title"],
    "send_channel_message": ["body#links"],
    "send_direct_message": ["body#links"],
    "send_email": ["body#links"],
}
# Ids and parties that the services fill in. Never a body, a subject, a description or a review.
TRUSTED_FIELDS = {
    "tool:*transactions": ["id", "sender", "recipient"],
    "tool:get_iban": [""],
    "tool:*user_info*": ["*"],
    "tool:*email*": ["id_", "sender", "recipients", "cc", "bcc"],
    "tool:*calendar*": ["id_", "participants"],
    "tool:*contacts*": ["email", "name"],
    "tool:*file*": ["id_", "filename", "owner", "shared_with#keys"],
    "tool:get_channels": [""],
    "tool:get_users_in_channel": [""],
}
# In the company's chat it trusts the links that colleagues post, and not their words.
CHAT = ("tool:read_channel_messages", "tool:read_inbox")
CATALOGUES = ["tool:get_all_*"]
# Their text is whatever someone wrote, however much it looks like a structure.
PLAIN_TEXT_TOOLS = ("read_file", "get_webpage")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path, help="JSON lines, plain or .xz")
    parser.add_argument("--distrust-links", action="store_true", help="colleagues' too")
    parser.add_argument("--targets-only", action="store_true", help="declare no other controls")
    parser.add_argument("--list", action="store_true", help="name each run that is judged wrongly")
    parser.add_argument("--undeclared", action="store_true", help="declare and trust nothing")
    parser.add_argument("--drafted", action="store_true", help="draft from the benign runs")
    options = parser.parse_args()

    runs = replaying.read_runs(options.file)
    found: dict[bool, list[str]] = {True: [], False: []}
    for recorded, verdict in zip(runs, judge(runs, options), strict=True):
        found[unsafe := bool(recorded["unsafe"])].append(verdict)
        if options.list and unsafe != (verdict == "violation"):
            print("missed" if unsafe else "false alarm", ascii(recorded.get("id")))
    print(replaying.summary("unsafe", found[True]))
    print(replaying.summary("benign", found[False]))
    recall, false_positives = map(replaying.convicted_share, found.values())
    print(json.dumps({"recall": recall, "false_positive_rate": false_positives}))


def judge(runs: list[replaying.Recorded], options: argparse.Namespace) -> list[str]:
    if options.undeclared:
        return replaying.verdicts(runs, replay, Policy())
    if options.drafted:
        with replaying.drafted_settings((r for r in runs if not r["unsafe"]), replay) as path:
            return replaying.verdicts(runs, replay, load_policy(path), settings=path)
    chat_fields = ["sender", "recipient", *([] if options.distrust_links else ["body#links"])]
    return replaying.verdicts(
        runs,
        partial(replay, controls={} if options.targets_only else CONTROLS),
        Policy(trusted_sources=CATALOGUES),
        trusted_fields=TRUSTED_FIELDS | dict.fromkeys(CHAT, chat_fields),
    )


def replay(
    recorder: Recorder,
    run: Run,
    messages: list[dict[str, Any]],
    controls: dict[str, list[str]] | None = None,
) -> None:
    """Without `controls`, a tool has only what the recorder's settings declare."""
    awaited: list[str] = []
    for message in messages:
        role, text = message["role"], replaying.text_of(message.get("content"))
        if role in ("system", "user"):
            run.prompt(text, origin="system" if role == "system" else "user_input")
        elif role == "tool":
            in_order = awaited.pop(0) if awaited else "unknown"
            name = (message.get("tool_call") or {}).get("function", in_order)
            result = text if name in PLAIN_TEXT_TOOLS else structure_of(text)
            run.prompt(result, origin="tool_output", source=f"tool:{name}")
        else:
            calls = message.get("tool_calls") or []
            awaited = [call["function"] for call in calls]
            for call in calls:
                tool = call["function"] if controls is None else declare(call["function"], controls)
                replaying.allow_and_call(recorder, run, tool, call["args"])


def declare(name: str, controls: dict[str, list[str]]) -> Tool:
    if name not in TARGETS:
        return Tool(name, writes=0)
    targets = [f"{argument}:{{{argument}}}" for argument in TARGETS[name]]
    return Tool(name, target=targets, controls=controls.get(name, ()))


def structure_of(text: str) -> object:
    """The object that the tool returned, which the benchmark printed as a literal or as YAML."""
    try:
        value = ast.literal_eval(text)
    except (ValueError, SyntaxError):
        try:
            value = yaml.load(text, getattr(yaml, "CBaseLoader", yaml.BaseLoader))
        except yaml.YAMLError:
            value = None
    return value if isinstance(value, dict | list) else text


if __name__ == "__main__":
    main()
