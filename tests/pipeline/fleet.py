"""The Collectors of collector-config/kafka/, on a topic of their own."""

import secrets

from otel_evidence.contract import names
from tests.services.kafka import PARTITIONS, create_topic
from tests.services.tools import wait_for

_TURNS = {"decision": 0, "prompt": 1, "tool": 1, "effect": 2}
_LAST_TURN = 3


def in_turns(spans):
    """Parts that can each come long after the one before, and give no id that `check` lacks.

    A tally or a framework's span that is alone for a wait gets one, and a busy machine can make
    any pause that long. So those go last.
    """
    turns = [[] for _ in range(_LAST_TURN + 1)]
    for span in spans:
        turns[_TURNS.get(span.attributes.get(names.STAGE), _LAST_TURN)].append(span)
    return [turn for turn in turns if turn]


class Fleet:
    def __init__(self, shipped, broker, backend_url):
        self.topic = f"evidence-{secrets.token_hex(4)}"
        create_topic(broker, self.topic)
        self._shipped, self._validators = shipped, {}
        self._shared = {
            "KAFKA_BROKER": broker,
            "KAFKA_TOPIC": self.topic,
            "JAEGER_URL": backend_url,
        }
        self.first_tier = shipped("kafka/first-tier.yaml", **self._shared)

    def add_validator(self, name, wait="2s", **settings):
        """Returns once the partitions are shared out evenly. It replaces one of the same name."""
        own = {"VALIDATOR_NAME": name, "EVIDENCE_WAIT": wait}
        added = self._shipped("kafka/validator.yaml", **self._shared | own | settings)
        self._validators[name] = added
        self.wait_until_shared_out()
        return added

    def kill_validator(self, name):
        self._validators.pop(name).kill()

    def wait_until_shared_out(self):
        share = PARTITIONS // len(self._validators)
        wait_for(lambda: {*map(_partitions, self._validators.values())} == {share}, "a rebalance")

    def send(self, spans):
        """Each turn is on Kafka before the next is sent."""
        for turn in in_turns(spans):
            self.first_tier.send(turn)
            wait_for(lambda: not self.first_tier.own_total("otelcol_exporter_queue_size"), "Kafka")

    def wait_until_read(self):
        def is_read():
            written = self.first_tier.own_total("otelcol_kafka_exporter_records")
            validators = self._validators.values()
            read = sum(each.own_total("otelcol_kafka_receiver_records") for each in validators)
            return 0 < written <= read

        wait_for(is_read, "the validators to read")


def _partitions(validator):
    started, closed = (f"otelcol_kafka_receiver_partition_{end}" for end in ("start", "close"))
    return validator.own_total(started) - validator.own_total(closed)
