"""When a recorder's tallies and seals go out."""

from otel_evidence.contract import ids
from otel_evidence.contract.tallies import TallyBook
from otel_evidence.record.producer import Producer


def send_what_is_due(producer: Producer) -> None:
    for companion in producer.companions:
        send_what_is_due(companion)
    with producer.sealing() as seals:
        seals.close_idle(ids.now())
    producer.send_tally_if_due()


def send_pending(producer: Producer) -> None:
    for companion, catch_up in producer.companions.items():
        catch_up(False)
        send_pending(companion)
    with producer.sealing() as seals:
        seals.seal_pending(ids.now())
    producer.send_tally()


def close(producer: Producer) -> None:
    for companion, catch_up in producer.companions.items():
        catch_up(True)
        _close_books(companion)
    _close_books(producer)


def _close_books(producer: Producer) -> None:
    with producer.sealing() as seals:
        seals.close_all(ids.now())
    producer.send_tally()


def begin_new_stream(producer: Producer) -> None:
    """For events that go elsewhere from now on, so that neither place sees a hole."""
    for companion, catch_up in producer.companions.items():
        catch_up(False)
        begin_new_stream(companion)
    _close_books(producer)
    producer.tallies = TallyBook(producer.component)
