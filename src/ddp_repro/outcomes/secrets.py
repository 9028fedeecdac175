"""Keeps a job's secrets out of everything that a run reports."""

import json
import re
import shlex
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import groupby
from pathlib import Path
from urllib.parse import quote, quote_plus, unquote

from ..inrank.ddp_inrank import SECRETS, credentials
from ..inrank.ddp_inrank.credentials import SHORTEST, Secret
from .terminal import without_control_codes

_SHORTEST_PIECE = 8
_TOO_LONG_FOR_CHANCE = 20
_CUT_MARKS = ("...", "…")


class Secrets:
    def __init__(self, variables: Iterable[tuple[str, str | None]] = (), command: Iterable[str] = ()) -> None:
        self._known: set[Secret] = set()
        self._name_of_spelling: dict[str, str] = {}
        self._name_of_piece: dict[str, str] = {}
        self._learn([*credentials.in_variables(variables), *credentials.in_command(command)])

    def take_in(self, folder: Path) -> None:
        """Takes in, and removes, what the job's processes left in the run's folder."""
        with suppress(OSError):
            for file in sorted(folder.glob(SECRETS.format("*"))):
                with suppress(OSError, ValueError):  # cut short by a full disk
                    self._learn([Secret(*pair) for pair in json.loads(file.read_bytes())])
                    file.unlink()

    def hide(self, text: str) -> str:
        """Hiding a second time changes nothing."""
        plain = without_control_codes(text)
        self._learn(credentials.in_text(plain))
        hidden = self._replace(text)
        if plain == text:
            return hidden
        # Colour codes may split a secret, which a report would put together again.
        plain = without_control_codes(hidden)
        hidden_in_plain = self._replace(plain)
        return hidden if hidden_in_plain == plain else hidden_in_plain

    def _learn(self, secrets: Iterable[Secret]) -> None:
        for secret in secrets:
            if secret in self._known:
                continue
            self._known.add(secret)
            name = f"<{secret.name.lstrip('-')}>"
            for spelling in _spellings(secret.value):
                self._name_of_spelling.setdefault(spelling, name)
                for piece in _pieces(spelling):
                    self._name_of_piece.setdefault(piece, name)

    def _replace(self, text: str) -> str:
        if not self._known:
            return text
        names = {name: name for name in self._name_of_spelling.values()}
        present = {old: new for old, new in {**self._name_of_spelling, **names}.items() if old in text}
        if not present:
            return self._replace_pieces(text)
        longest_first = "|".join(map(re.escape, sorted(present, key=len, reverse=True)))
        parts = re.split(f"({longest_first})", text)
        return "".join(present.get(part) or self._replace_pieces(part) for part in parts)

    def _replace_pieces(self, text: str) -> str:
        """What is left of a secret that was cut short, or wrapped over lines."""
        kept, position, done = [], 0, 0
        for name, run in groupby(map(self._name_of_piece.get, _pieces(text))):
            start = max(position, done)
            position += len(list(run))
            end = position + _SHORTEST_PIECE - 1
            if name and _is_no_coincidence(text, start, end):
                kept += [text[done:start], name]
                done = end
        return "".join([*kept, text[done:]])


def _spellings(value: str) -> set[str]:
    raw = value.encode(errors="backslashreplace")
    escaped = {*_escaped(value), repr(raw)[2:-1], raw.decode(), unquote(value)}
    in_shell = shlex.quote(value).removeprefix("'").removesuffix("'")
    twice = {again for once in escaped for again in _escaped(once)}
    every = {value, *escaped, *twice, in_shell, quote(raw, safe=""), quote_plus(raw)}
    return {spelling for spelling in every if len(spelling) >= SHORTEST}


def _escaped(value: str) -> Iterator[str]:
    yield repr(value)[1:-1]
    yield repr(f'"{value}')[2:-1]  # beside a double quote, a single one is escaped
    yield json.dumps(value)[1:-1]


def _pieces(text: str) -> Iterator[str]:
    return (text[start : start + _SHORTEST_PIECE] for start in range(len(text) - _SHORTEST_PIECE + 1))


def _is_no_coincidence(text: str, start: int, end: int) -> bool:
    """A password may hold an ordinary word, which must stay readable elsewhere."""
    piece = text[start:end]
    is_ordinary = re.fullmatch(r"[\W_]*[A-Z]?[a-z\W_]*", piece) and len(piece) < _TOO_LONG_FOR_CHANCE
    return not is_ordinary or text.startswith(_CUT_MARKS, end) or text.endswith(_CUT_MARKS, 0, start)
