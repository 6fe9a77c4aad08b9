"""Takes JSON values from a text one at a time, wherever its lines end."""

import json
import re
from collections.abc import Iterator
from operator import methodcaller
from typing import Any

from sapwood.streams.files.text import BLOCK, Text
from sapwood.streams.stream import MAX_LINE

_BLANK = re.compile(r"[\s\ufeff\x1e\x1a]*")
_LONGEST_WORD = 16  # a number, a constant or an escape that fails this near the end may go on


class Scanner:
    """Steps through JSON. Numbers stay text, so that they get types as a CSV file's cells do."""

    def __init__(self, text: Text, decimal: str) -> None:
        spell = str if decimal == "." else methodcaller("replace", ".", decimal)
        self._decode = json.JSONDecoder(
            parse_int=str, parse_float=spell, parse_constant=str
        ).raw_decode
        self._text, self._buffer, self._at = text, "", 0

    def _read_more(self) -> bool:
        """Add text to the buffer, and say whether there was any.

        Once a value is longer than a block, this reads up to the limit at once. Otherwise the value
        would be decoded again after every block.
        """
        ahead = len(self._buffer) - self._at
        more = self._text.chunk(BLOCK if ahead <= BLOCK else max(MAX_LINE - ahead, 0) + 64)
        if more:
            self._buffer, self._at = self._buffer[self._at :] + more, 0
        return bool(more)

    def _line(self, position: int) -> str:
        position = min(position, len(self._buffer) - 1)
        return f"line {self._text.line - self._buffer.count(chr(10), position) + 1:,}"

    def error(self, cause: str, position: int | None = None) -> ValueError:
        line = self._line(self._at if position is None else position)
        return ValueError(f"{line} is not valid JSON: {cause}")

    def too_long(self) -> ValueError:
        return ValueError(
            f"{self._line(self._at)} has a JSON value longer than the limit of {MAX_LINE:,} "
            'characters; save an object for each row, as pandas does with orient="records"'
        )

    def peek(self, skipped: re.Pattern[str] = _BLANK) -> str:
        """The next character that is not blank; empty at the end."""
        while True:
            blank = skipped.match(self._buffer, self._at)
            assert blank
            self._at = blank.end()
            if self._at < len(self._buffer) or not self._read_more():
                return self._buffer[self._at : self._at + 1]

    def starts_with(self, pattern: str) -> bool:
        if self.peek() and len(self._buffer) - self._at < 4096:
            self._read_more()
        return re.compile(pattern).match(self._buffer, self._at) is not None

    def take(self, mark: str) -> bool:
        """Pass this character, if it is the next one."""
        found = self.peek() == mark
        self._at += found
        return found

    def value(self) -> tuple[Any, int]:
        """The next value, and the length of its text."""
        self.peek()
        while True:
            ahead, edge = len(self._buffer) - self._at, len(self._buffer) - _LONGEST_WORD
            try:
                value, end = self._decode(self._buffer, self._at)
            except json.JSONDecodeError as error:
                may_go_on = error.pos >= edge or error.msg.startswith("Unterminated string")
                if may_go_on and ahead > MAX_LINE:
                    raise self.too_long() from None
                if not (may_go_on and self._read_more()):
                    raise self.error(error.msg, error.pos) from None
                continue
            if type(value) is dict or end < edge or not self._read_more():
                length, self._at = end - self._at, end
                return value, length

    def other_members(self) -> tuple[Any, int]:
        """Inside `items` of an object: take all its remaining members, and the closing brace."""
        self._buffer, self._at = "{" + self._buffer[self._at :], 0
        return self.value()

    def items(self, opening: str, closing: str) -> Iterator[None]:
        """Step through an array or an object. At each step the caller takes one item."""
        self.take(opening)
        while not self.take(closing):
            if not self.peek():
                raise ValueError(f"the JSON {'array' if opening == '[' else 'object'} is cut short")
            yield
            if not self.take(",") and self.peek() not in (closing, ""):
                raise self.error("Expecting ',' delimiter")

    def name(self) -> str:
        """The name of an object's next member."""
        name = self.value()[0] if self.peek() == '"' else None
        if name is None or not self.take(":"):
            raise self.error("Expecting a name in double quotes, and a colon")
        return str(name)
