"""Makes a SQLAlchemy session flush each object under the token of the call that changed it.

A flush may come after that call has ended, or inside another. SQLAlchemy has no event for
`Session.delete`, and none that surrounds a flush, so those two methods are wrapped.
"""

import functools
import threading
from collections.abc import Iterable
from typing import Any
from weakref import WeakKeyDictionary, WeakSet

from sqlalchemy import event, inspect
from sqlalchemy.orm import ONETOMANY, InstanceState, Mapper, Session

from otel_evidence.witness.tokens import NOBODY, UNKNOWN, Sender, current_sender, sending_as

Senders = WeakKeyDictionary[InstanceState[Any], Sender]

# Who changed each object's own row, and who changed its collections.
_rows: Senders = WeakKeyDictionary()
_links: Senders = WeakKeyDictionary()
_followed: WeakSet[Mapper[Any]] = WeakSet()
_lock = threading.RLock()


@functools.cache
def follow_sessions() -> None:
    for name in ("init", "load"):
        event.listen(Mapper, name, _follow_attributes, raw=True)
    event.listen(Session, "after_attach", _on_attach)
    delete, flush = Session.delete, Session.flush

    @functools.wraps(delete)
    def noting_delete(session: Session, instance: object) -> None:
        delete(session, instance)
        state: Any = inspect(instance)
        for each in (state, *(c[2] for c in state.mapper.cascade_iterator("delete", state))):
            _note(_rows, each)

    @functools.wraps(flush)
    def carrying_flush(session: Session, *arguments: Any, **options: Any) -> None:
        _flush(session, functools.partial(flush, session, *arguments, **options))

    Session.delete = noting_delete  # type: ignore[method-assign, assignment]
    Session.flush = carrying_flush  # type: ignore[method-assign, assignment]


def _follow_attributes(state: InstanceState[Any], *event_arguments: Any) -> None:
    mapper = state.mapper
    with _lock:
        if mapper in _followed or not mapper.configured:
            return
        _followed.add(mapper)
        for each in (*mapper.column_attrs, *mapper.relationships):
            attribute = mapper.class_manager[each.key]
            if getattr(each, "uselist", False):
                listener = _on_child if each.direction is ONETOMANY else _on_link
                names = ("append", "remove")
            else:
                listener, names = _on_change, ("set", "remove", "modified")  # type: ignore[assignment]
            for name in names:
                event.listen(attribute, name, listener, raw=True)


def _on_change(state: InstanceState[Any], *event_arguments: Any) -> None:
    _note(_rows, state)


def _on_link(state: InstanceState[Any], *event_arguments: Any) -> None:
    _note(_links, state)


def _on_child(state: InstanceState[Any], child: object, *event_arguments: Any) -> None:
    _note(_links, state)
    if child_state := inspect(child, raiseerr=False):
        _note(_rows, child_state)


def _on_attach(session: Session, instance: object) -> None:
    """A new object is the work of the call that adds it, and otherwise of the one that made it."""
    state: Any = inspect(instance)
    _follow_attributes(state)
    if not state.has_identity and (sender := current_sender()) is not NOBODY:
        _rows[state] = sender


def _note(senders: Senders, state: InstanceState[Any]) -> None:
    if not state.modified:  # What was noted earlier has been flushed or rolled back.
        _rows.pop(state, None)
        _links.pop(state, None)
    senders[state] = _merged([senders.get(state, NOBODY), current_sender()])


def _merged(senders: Iterable[Sender]) -> Sender:
    """One statement has one token, so the work of several calls is nobody's for sure."""
    distinct = {sender.token: sender for sender in senders if sender.token}
    return UNKNOWN if len(distinct) > 1 else next(iter(distinct.values()), NOBODY)


def _flush(session: Session, flush: Any) -> None:
    states: list[Any] = [inspect(o) for o in (*session.new, *session.dirty, *session.deleted)]
    here = current_sender()
    rows = {s: _rows.get(s, here) for s in states if s in _rows or s not in _links}
    links = [_links[state] for state in states if state in _links]
    if not (rows or links):
        flush()
        return
    # Link tables, and the rows that a cascade or a listener adds, go under this one.
    rest = _merged(links or rows.values())
    theirs = session.connection_callable
    connections: dict[tuple[Any, str], _SendingConnection] = {}

    def connection_for(mapper: Any, instance: object) -> Any:
        real = theirs(mapper, instance) if theirs else session.connection({"mapper": mapper})
        sender = rows.get(inspect(instance), rest)
        return connections.setdefault((real, sender.token), _SendingConnection(real, sender))

    # SQLAlchemy sends objects in one statement only if they share a connection.
    is_mixed = any(sender.token != rest.token for sender in rows.values())
    if is_mixed:
        session.connection_callable = connection_for  # type: ignore[assignment]
    try:
        with sending_as(rest):
            flush()
    finally:
        if is_mixed:
            session.connection_callable = theirs
    for state in states:
        if not state.modified:
            _rows.pop(state, None)


class _SendingConnection:
    def __init__(self, connection: Any, sender: Sender) -> None:
        self._connection, self._sender = connection, sender

    def __getattr__(self, name: str) -> Any:
        return getattr(self._connection, name)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """The application's listeners are handed this, and may bind a session to it."""
        return type(self._connection)

    def execute(self, *arguments: Any, **options: Any) -> Any:
        with sending_as(self._sender):
            return self._connection.execute(*arguments, **options)
