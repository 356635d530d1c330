"""Runs the files of collector-config/ as they stand."""

import os
import re
import tempfile
from pathlib import Path
from unittest import mock

import httpx

from otel_evidence.contract import names
from otel_evidence.otlp.receiver import Receiver
from tests.services.collector import Collector
from tests.services.tools import ROOT, free_port

FOLDER = ROOT / "collector-config"
_DEFAULT_ADDRESS = re.compile(r"\$\{env:(\w+):-[^}]*:\d+\}")


class ShippedCollector(Collector):
    """Besides the environment, only the ports of its receiver and own metrics are the test's."""

    def __init__(self, binary, folder, name, settings=None, overlay=None, **environment):
        super().__init__(binary, folder, settings or {})
        paths = [FOLDER / each for each in (name, overlay) if each]
        self._arguments[:0] = [f"--config={path}" for path in paths]
        self._text = "".join(path.read_text() for path in paths)
        self._environment = {
            "LISTEN_GRPC": f"127.0.0.1:{self.grpc_port}",
            "LISTEN_HTTP": f"127.0.0.1:{self.http_port}",
            "LISTEN_METRICS": f"127.0.0.1:{free_port()}",
            "STORAGE_DIRECTORY": str(folder / "storage"),
            "EVIDENCE_WAIT": "1s",
        } | environment

    @classmethod
    def running(cls, stack, binary, parent, name, **environment):
        collector = cls(binary, Path(tempfile.mkdtemp(dir=parent)), name, **environment)
        stack.callback(collector.kill)
        return collector.start()

    @property
    def pid(self):
        return self._process.pid

    @property
    def is_running(self):
        return self._process.poll() is None

    def start(self):
        assert_no_default_address(self._text, self._environment)
        with mock.patch.dict(os.environ, self._environment):
            return super().start()

    def restart(self, **environment):
        self.stop()
        self._environment |= environment
        self.start()

    def verdict_metrics(self):
        return httpx.get(f"http://{self._environment['LISTEN_METRICS']}/metrics", verify=False).text

    def own_total(self, name, label=""):
        """The sum of one of the Collector's own metrics, over the series that have the label."""
        rows = re.findall(rf"^{name}(?:_total|_bytes)?(\{{.*\}})? (\S+)$", self.own_metrics(), re.M)
        return sum(float(value) for labels, value in rows if label in labels)


def assert_no_default_address(text, environment):
    """A default is some other program's address."""
    assert set(_DEFAULT_ADDRESS.findall(text)) <= environment.keys()


class Backend(Receiver):
    """Takes OTLP, and keeps it in memory."""

    def __init__(self):
        self.spans = []
        super().__init__(self.spans.extend, http_port=0, grpc_port=None)


def verdicts_in(spans):
    """By action, each verdict's result and rule, from the earliest to the latest."""
    found = {}
    verdicts = [span for span in list(spans) if names.VERDICT_RESULT in span.attributes]
    for span in sorted(verdicts, key=lambda span: span.attributes[names.VERDICT_TIME]):
        verdict = span.attributes[names.VERDICT_RESULT], span.attributes.get(names.VERDICT_RULE)
        found.setdefault(span.attributes[names.ACTION_ID], []).append(verdict)
    return found


def last_verdicts(spans):
    return {action_id: verdicts[-1] for action_id, verdicts in verdicts_in(spans).items()}
