"""Times and numbers as logs and spreadsheets spell them. What is ambiguous is never guessed."""

import re
from datetime import UTC, datetime, timedelta, tzinfo
from decimal import Decimal
from typing import Literal

from dateutil import parser, tz

from otel_evidence.sources.time_range import EPOCH
from otel_evidence.witness.effects import UnmappableError

DateOrder = Literal["dmy", "mdy", "ymd"]
DecimalMark = Literal[".", ","]

_COUNT = re.compile(r"\d{5,19}(?:[.,]\d{1,12})?")
_COMPACT_DATE = re.compile(r"(?:19|20)\d{6}(?:\d{4}|\d{6})?")
_APACHE_COLON = re.compile(r"(?<=/\d{4}):")
_GMT_OFFSET = re.compile(r"\b(?:GMT|UTC)(?=[+-]\d)")
_YEAR_FIRST = re.compile(r"\d{4}")
_NUMBER = (
    r"(?P<whole>-?(?:0|[1-9][0-9]*|[1-9][0-9]{{0,2}}(?P<group>[{}])"
    r"(?:[0-9]{{2,3}}(?P=group))*[0-9]{{3}}))(?:[{}](?P<fraction>[0-9]+))?"
)
_GROUP_MARKS = {".": ",", ",": "."}
_SCIENTIFIC = re.compile(r"-?\d(?:[.,]\d{1,20})?[eE][+-]\d\d?")
# An error, a column too narrow, or 12 digits and more, of which a spreadsheet shows six.
_LOST = re.compile(r"#{3,}|#N/A|#[A-Z/0]+[!?]|-?\d(?:[.,]\d{1,5})?E\+(?:1[1-9]|[2-9]\d)")


def read_time(value: object, order: DateOrder | None, zone: tzinfo | None) -> datetime:
    text = str(value).strip(" []")
    try:
        if value is None or len(text) > 100:
            raise ValueError
        moment = _parsed(text, order, zone)
        if not moment.tzinfo:
            moment = moment.replace(tzinfo=zone or UTC)
            if tz.datetime_ambiguous(moment):
                raise UnmappableError("its time came twice, as the clocks went back; log an offset")
        if moment >= EPOCH:
            return moment.astimezone(UTC)
    except (ValueError, ArithmeticError):
        pass
    raise UnmappableError("its time is absent, or is not a whole date")


def read_number(text: str, mark: DecimalMark | None, field: str) -> str:
    """A spreadsheet's number in plain digits. Any other text comes back as it is."""
    if _LOST.fullmatch(text):
        raise UnmappableError(f"a spreadsheet has lost the value of {field}; export it as text")
    if _SCIENTIFIC.fullmatch(text):
        return format(Decimal(text.replace(",", ".")), "f")
    # Spaces part the digits of telephone and account numbers too, so they alone make no number.
    spaces = r"'\u2019\s" if mark or re.search("[.,]", text) else ""
    readings = {
        Decimal(f"{re.sub('[^-0-9]', '', found['whole'])}.{found['fraction'] or ''}")
        for each, group in _GROUP_MARKS.items()
        if mark in (None, each)
        and (found := re.fullmatch(_NUMBER.format(group + spaces, each), text))
    }
    if len(readings) > 1:
        raise UnmappableError(f'{field} could be read two ways; set log.decimal to "." or ","')
    return format(readings.pop(), "f") if readings else text


def _parsed(text: str, order: DateOrder | None, zone: tzinfo | None) -> datetime:
    if _COUNT.fullmatch(text) and not _COMPACT_DATE.fullmatch(text):
        return _counted(Decimal(text.replace(",", ".")))
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        pass
    # dateutil reads GMT+2 as POSIX does, two hours behind.
    text = _GMT_OFFSET.sub("", _APACHE_COLON.sub(" ", text))
    orders = ["ymd"] if _YEAR_FIRST.match(text) else [order] if order else ["dmy", "mdy"]
    named: list[str | None] = []

    def zone_named(name: str | None, offset: int | None) -> tzinfo | None:
        if offset is not None:
            return tz.tzoffset(None, offset)
        named.append(name)
        return zone if name else None

    def reading(order: str, fill: int) -> datetime:
        default = datetime(2000 + fill, fill, fill)  # noqa: DTZ001
        flags = parser.parserinfo(dayfirst=order == "dmy", yearfirst=order == "ymd")
        return parser.parse(text, flags, default=default, tzinfos=zone_named)

    first = reading(orders[0], 1)
    if first != reading(orders[0], 3):
        raise ValueError("a part of the date was filled in")
    if first != reading(orders[-1], 1):
        raise UnmappableError(
            'its date could be read two ways; set log.date_order to "dmy" or "mdy"'
        )
    if any(named) and first.tzname() != named[0]:  # dateutil has picked the hour that fits the name
        raise UnmappableError("its time zone is an abbreviation, and not one of log.timezone")
    return first


def _counted(count: Decimal) -> datetime:
    """Seconds, milliseconds, microseconds or nanoseconds since 1970, or a spreadsheet's days."""
    if 25_569 <= count < 100_000:
        return EPOCH.replace(tzinfo=None) + timedelta(seconds=round((count - 25_569) * 86_400))
    if count < 10**8:
        raise ValueError("too small for a time")
    while count >= 10**11:
        count /= 1000
    return EPOCH + timedelta(microseconds=int(count * 10**6))
