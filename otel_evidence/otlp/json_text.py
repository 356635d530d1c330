"""A cursor over a stream of JSON text, which holds little more than the value that it reads.

orjson is fast, but needs to be told where a value ends. So the two `guess_` methods try a likely
end, and a wrong guess cannot parse. `value` finds the end itself, and names what is wrong.
"""

import codecs
import io
import json
import re
from typing import Any

import orjson

from otel_evidence.otlp.bad_records import BadRecordError, TooDeepError, TooLargeError
from otel_evidence.otlp.limits import MAX_RECORD_BYTES, MAX_RECORD_VALUES, MIB
from otel_evidence.otlp.streams import Stream

CHUNK = 128 * 1024

_CUT_SHORT = "the JSON is cut short (truncated)"

# Bytes that are not text become a character that no text holds, so that only their record is lost.
_UNDECODABLE = "\udc80"
_MARK_UNDECODABLE = "otel_evidence.mark"
codecs.register_error(_MARK_UNDECODABLE, lambda error: (_UNDECODABLE, error.end))

_decode = json.JSONDecoder().raw_decode
_next_token = re.compile(r"[^ \t\r\n\ufeff]").search  # Joined files have a mark in the middle.
_next_record = re.compile(r"\n\ufeff?[{\[]").search
_ends_value = re.compile(r"[,\]}]").match
_up_to_first_key = re.compile(r'\{\s{0,200}"\w{1,40}"').match
_surrogate_escape = re.compile(r"\\u[dD][89a-fA-F]").search
_piece_of_a_span = re.compile(
    r'^ *[{}\]],?$|^ +"[^"\n]*":|^\{"name":|"(attributes|schema_url|key|evidence\.[a-z._]+)":',
    re.MULTILINE,
).search


class JsonText:
    def __init__(self, stream: Stream, encoding: str, first_line: int = 1) -> None:
        self._read = io.TextIOWrapper(stream, encoding, _MARK_UNDECODABLE).read
        self._encoding = encoding
        self._text = ""
        self._at = 0
        self._dropped = 0
        self._ended = False
        self._lines = first_line
        self._counted_to = 0
        # Guessing again before the end of a guess that failed would be quadratic.
        self._no_document_before = 0

    @property
    def position(self) -> int:
        return self._dropped + self._at

    def line(self) -> int:
        self._lines += self._text.count("\n", self._counted_to, self._at)
        self._counted_to = self._at
        return self._lines

    def peek(self) -> str:
        """The next character that is not white space, or nothing at the end."""
        while not (found := _next_token(self._text, self._at)):
            self._at = len(self._text)
            if not self._read_more():
                return ""
        self._at = found.start()
        return found.group()

    def take(self, mark: str) -> bool:
        """Steps over the next character, if it is this one."""
        found = self.peek() == mark
        self._at += found
        return found

    def expect(self, mark: str) -> None:
        if not self.take(mark):
            raise BadRecordError("not valid JSON" if self.peek() else _CUT_SHORT)

    def guess_document(self, limit: int) -> dict[str, Any] | None:
        """The object that opens here, if it ends with its line or in the first column.

        Raises `TooLargeError` if there is no such end within the limit.
        """
        if self.position < self._no_document_before:
            return None
        closing = "\n}" if self._text.startswith("{\n", self._at) else "\n"
        while (end := self._text.find(closing, self._at)) < 0:
            if self._unread() > limit:
                self._no_document_before = self.position + self._unread()
                raise TooLargeError(limit)
            if not self._read_more(limit):
                end = len(self._text)
                break
        end = min(end + len(closing), len(self._text))
        try:
            document: dict[str, Any] = orjson.loads(self._text[self._at : end])
        except orjson.JSONDecodeError:
            self._no_document_before = self._dropped + end
            return None
        self._at = end
        return document

    def guess_elements(self) -> list[Any]:
        """Some of an array's next elements, if they are objects that open alike."""
        self.peek()
        if self._unread() < CHUNK:
            self._read_more()
        ahead = self._text[self._at : self._likely_end_of_an_element()]
        elements, failed_at = _parse_elements(ahead)
        if not elements and failed_at < len(ahead):  # The array may have ended sooner.
            ahead = ahead[: max(ahead.rfind("]", 0, failed_at), 0)]
            elements, _ = _parse_elements(ahead)
        if elements:
            self._at += len(ahead)
        return elements

    def value(self, limit: int = MAX_RECORD_BYTES) -> Any:
        self.peek()
        while True:
            # Past a small limit, the rest of a large buffer would be decoded for nothing.
            is_clipped = limit <= CHUNK and self._unread() > limit
            text = self._text[self._at : self._at + limit] if is_clipped else self._text
            start, is_all = 0 if is_clipped else self._at, self._ended and not is_clipped
            try:
                value, end = _decode(text, start)
                # A number at the end of the buffer may go on.
                if end < len(text) - 2 or is_all or text[end - 1] in '"]}':
                    break
            except RecursionError:
                raise TooDeepError from None
            except json.JSONDecodeError as error:
                if is_all or not _ran_out(error):
                    raise BadRecordError(self._describe(error, start)) from None
            except ValueError:
                raise BadRecordError("a number has too many digits") from None
            if self._unread() > limit:
                raise TooLargeError(limit)
            if sum(text.count(mark, start) for mark in ",[{") > MAX_RECORD_VALUES:
                raise TooLargeError(MAX_RECORD_VALUES, "values")
            self._read_more(limit)
        source = text[start:end]
        if _UNDECODABLE in source:
            raise BadRecordError(f"not {self._encoding.upper()} text")
        if _surrogate_escape(source):
            value = _spell_out_surrogates(value)
        self._at += len(source)
        return value

    def skip_to_next_record(self) -> bool:
        """Tells whether what it skipped was prose, with nothing like a piece of a span in it."""
        is_prose = True
        while True:
            found = _next_record(self._text, self._at)
            end = found.start() + 1 if found else len(self._text)
            is_prose = is_prose and not _piece_of_a_span(self._text[self._at : end])
            if found or self._ended:
                self._at = end
                return is_prose
            self._at = max(self._at, end - 2)
            self._read_more()

    def _likely_end_of_an_element(self) -> int:
        """The last comma in a chunk before an object that opens like this one, or the last `}`."""
        end = edge = self._at + CHUNK
        if opening := _up_to_first_key(self._text, self._at):
            while (end := self._text.rfind(opening[0], self._at + 1, end)) > 0:
                before = self._text[max(self._at, end - 200) : end]
                if (bare := before.rstrip()).endswith(","):
                    return end - (len(before) - len(bare)) - 1
        return max(self._text.rfind("}", self._at, edge) + 1, self._at)

    def _describe(self, error: json.JSONDecodeError, start: int) -> str:
        # A torn line runs into its own end, or into the next record.
        around = error.doc[error.pos - 1 : error.pos + 1]
        if around.endswith("\n") or around == "\n{" or _ran_out(error):
            return _CUT_SHORT
        line = self.line() + error.doc.count("\n", start, error.pos)
        return f"not valid JSON on line {line}: {error.msg.removesuffix(' at').lower()}"

    def _unread(self) -> int:
        return len(self._text) - self._at

    def _read_more(self, limit: int = MAX_RECORD_BYTES) -> bool:
        # Doubling keeps the attempts at one value few. The cap keeps each one near the limits.
        unread = self._unread()
        size = max(CHUNK, min(unread, limit + 1 - unread, 8 * MIB))
        more = "" if self._ended else self._read(size)
        self._ended = not more
        if more:
            self.line()
            self._dropped += self._at
            self._text = self._text[self._at :] + more
            self._at = self._counted_to = 0
        return bool(more)


def _parse_elements(text: str) -> tuple[list[Any], int]:
    """The elements, or else none and the place in the text at which parsing failed."""
    try:
        return orjson.loads(f"[{text}]"), 0
    except orjson.JSONDecodeError as error:
        return [], max(error.pos - 1, 0)


def _ran_out(error: json.JSONDecodeError) -> bool:
    """Whether more text might mend it, as with an open string or half a keyword."""
    rest = error.doc[error.pos : error.pos + 16]
    return error.msg.startswith("Unterminated") or (len(rest) < 16 and not _ends_value(rest))


def _spell_out_surrogates(value: Any) -> Any:
    """Half a surrogate pair cannot be printed or stored, so it becomes the text of its escape."""
    try:
        text = json.dumps(value, ensure_ascii=False)
        return json.loads(re.sub("[\ud800-\udfff]", lambda m: rf"\\u{ord(m[0]):x}", text))
    except RecursionError:
        raise TooDeepError from None
