"""A recorder whose events stay in memory, and short ways to use it."""

from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from otel_evidence import Policy, Recorder, check

KEY = bytes(range(32))
OTHER_KEY = bytes(range(1, 33))
UNWITNESSED = Policy(levels={"missing_effect": "note", "outcome_unknown": "note"})


class Evidence:
    """Recorders that share one exporter."""

    def __init__(self):
        self.exporter = InMemorySpanExporter()
        self.recorders = []

    def recorder(self, component="agent", **options):
        self.recorders.append(Recorder(component, exporter=self.exporter, **{"key": KEY} | options))
        return self.recorders[-1]

    def spans(self):
        assert all([recorder.flush() for recorder in self.recorders])  # noqa: C419
        return self.exporter.get_finished_spans()

    def events(self, stage):
        return [
            {name.removeprefix("evidence."): value for name, value in span.attributes.items()}
            for span in self.spans()
            if span.attributes.get("evidence.stage") == stage
        ]

    def rules(self, policy=UNWITNESSED):
        """The deciding rule of each action, in order. None is a pass."""
        return [action.rule for action in check(self.spans(), policy).actions]

    def close(self):
        for recorder in self.recorders:
            recorder.shutdown()


def decide(run, tool, arguments, outcome="allow", **options):
    return run.decide(
        tool, arguments, outcome=outcome, reason="test", policy_version="1", **options
    )
