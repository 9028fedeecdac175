"""Finds the line of an instruction, in each of the three formats that CPython has used."""

import struct
from collections.abc import Iterator
from functools import lru_cache

_NO_LINE = -128
_ONE_LINE_FORMS = range(10, 13)
_NO_COLUMNS, _LONG_FORM = 13, 14


@lru_cache(maxsize=4096)
def line_at(minor: int, table: bytes, first_line: int, offset: int) -> int:
    line, start = first_line, 0
    if minor < 10:
        for length, change in struct.iter_unpack("Bb", table):
            start += length
            if start > offset:
                break
            line += change
        return line
    for length, change in _locations(table) if minor > 10 else struct.iter_unpack("Bb", table):
        start += length
        line += 0 if minor == 10 and change == _NO_LINE else change
        if start > offset:
            break
    return line


def _locations(table: bytes) -> Iterator[tuple[int, int]]:
    """Each entry's length in bytes of code, and its change of line. Only its first byte has the top bit."""
    for index, byte in enumerate(table):
        if byte & 0x80:
            form, change = byte >> 3 & 15, 0
            if form in _ONE_LINE_FORMS:
                change = form - _ONE_LINE_FORMS.start
            elif form in (_NO_COLUMNS, _LONG_FORM):
                change = _signed_number(table[index + 1 : index + 7])
            yield 2 * ((byte & 7) + 1), change


def _signed_number(chunks: bytes) -> int:
    value = 0
    for index, chunk in enumerate(chunks):
        value |= (chunk & 63) << 6 * index
        if not chunk & 64:
            break
    return -(value >> 1) if value & 1 else value >> 1
