"""An integration's settings, and where in a run the current agent is."""

from typing import NamedTuple

from otel_evidence.contract.errors import ConfigError
from otel_evidence.integrations._options import Decide, checked_recorder, renamed
from otel_evidence.record import context, decorator
from otel_evidence.record.call import CallCore
from otel_evidence.record.core import core
from otel_evidence.record.deciding import as_point
from otel_evidence.record.recorder import BaseRecorder
from otel_evidence.record.run import Run
from otel_evidence.record.tools import Tool


class Setup:
    def __init__(self, evidence: BaseRecorder, policy_version: str, decide: Decide | None) -> None:
        self.recorder = core(checked_recorder(evidence))
        if not isinstance(policy_version, str) or not policy_version:
            raise ConfigError("`policy_version` names the version of the agent's approval settings")
        self.policy_version = policy_version
        self.point = None if decide is None else as_point(decide)
        self._renamed: dict[str, set[str]] = {}

    def tool(self, *names: str, function: object = None, is_built_in: bool = False) -> Tool:
        """The function's declaration, or else that of the first declared name, or of the last.

        The first name is the one that the model knows.
        A tool that `is_built_in` is the framework's own, and writes nothing unless it is declared.
        """
        if isinstance(declared := getattr(function, decorator.DECLARATION, None), Tool):
            return self._as_listed(declared, names[0])
        for name in names:
            if name in self.recorder.tools:
                return self.recorder.declaration(name)
        return Tool(names[-1], writes=0) if is_built_in else self.recorder.declaration(names[-1])

    def describe(self, tool: Tool, description: str | None, schema: object) -> None:
        """Notes what an MCP server says of its tool, even if its client is not instrumented."""
        with self.recorder.producer.recording("a tool's description", context.current_run_id()):
            self.recorder.descriptions.add(f"description:{tool.name}", [description, schema])

    def other_names(self, tool: Tool) -> tuple[str, ...]:
        return tuple(self._renamed.get(tool.name, ()))

    def _as_listed(self, declared: Tool, listed: str) -> Tool:
        """A tool with a wholly new name goes by it, as it does in the framework's own spans."""
        if listed == declared.name or listed.endswith(f"_{declared.name}"):
            return declared
        self._renamed.setdefault(listed, set()).add(declared.name)
        return renamed(declared, listed)


class Position(NamedTuple):
    """The run as the current agent has it, and the tool call that started this agent, if any."""

    run: Run
    caller: CallCore | None
    # Whether the run itself began inside a tool call, such as one that an MCP server serves.
    is_called: bool = False

    @property
    def name(self) -> str:
        """Tells apart agents of one run that use the same call ids, also after a pause."""
        return self.caller.action_id if self.caller else str(self.run.depth)


def position() -> Position | None:
    frame = context.current_frame()
    run, caller = frame.run, frame.call
    if run is None:
        return None
    if not (caller and caller.run and caller.run.id == run.id):
        return Position(run, None, is_called=caller is not None)
    has_delegated = run.depth > caller.run.depth
    return Position(run if has_delegated else run.delegate(), caller)
