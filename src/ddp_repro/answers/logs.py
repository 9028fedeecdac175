"""Finds the tracebacks and stack dumps in a log of any size, as people paste it."""

import re
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import TextIO

from .matching import Trace

_CHUNK, _LONGEST_LINE, _DEEPEST = 2**22, 8000, 2000
_LINES_IN_REACH = 200  # of a frame: other ranks go on printing between a traceback's lines
_MESSAGE_LINES = 5
_SHORT_PASTE = 1000

_COLOUR = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]")
_STRAY = re.compile(r"[\x00-\x08\x0b-\x1f\ufeff\ufffd]+")
# Separate patterns, since each is fast only with a literal at its start.
_SIGNS = [
    *(
        (re.compile(sign), _LINES_IN_REACH)
        for sign in (r"\(most recent call", r'\.py(?:", line |:\d+(?:\)|[,:]? in))', "│ /")
    ),
    *((re.compile(sign), _MESSAGE_LINES) for sign in ("Error: ", "Exception: ")),
]
_RANK = re.compile(r"\[(?:rank ?|default|\d+,)\d+\]:?(?:<std\w+>:)?|^\s*\d+: ")
_TIMESTAMP = re.compile(r"^\[?(?:\d{4}-\d\d-\d\d[T ])?\d\d:\d\d:\d\d[\d.,]*(?:Z|[+-]\d\d:?\d\d)?]?")
_GLOBAL_RANK = re.compile(r"\[rank\d+\]")
_FRAME = re.compile(r'\.py"?(?:, line |:)\d+[,:]? in (?:\w+\.)*([\w<>]+)')
_WRAPPED_FRAME = re.compile(r"\d in ([\w<>]+)$")
_PY_SPY_FRAME = re.compile(r"(?<!\S)(?:[\w<>]+\.)*([\w<>]+) \([^()\s][^()]*\.py:\d+\)")
_DUMP_START = re.compile(r"\bThread (?:0x[0-9A-Fa-f]+|\d+) \(|most recent call first")
_ERROR = re.compile(r"(?<!\w)(\w{0,60}(?:Error|Exception|Interrupt))(?:: (.*)|:?$)")
# Such as StopIteration or queue.Empty. Only an open traceback tells these from other text.
_OTHER_ERROR = re.compile(r" ?((?:\w+\.)+[A-Z]\w+|(?:[A-Z][a-z]+){2,})(?:: (.*)|$)")


@dataclass
class _Stream:
    """The lines of one rank. Those of ranks without a prefix are mixed in one."""

    functions: deque[str] = field(default_factory=lambda: deque(maxlen=_DEEPEST))
    is_dump: bool = False
    open_tracebacks: int = 0
    error: str = ""
    has_error: bool = False
    """Whether one followed the last frame."""
    is_complete: bool = False
    """Whether each traceback that began has had its error, so that a further error has no frames."""
    message: list[str] = field(default_factory=list)
    last_in_box: str = ""

    def read(self, line: str) -> Iterator[Trace]:
        boxed = line.strip(" │|") if line.endswith(("│", "|")) else ""
        frames = _FRAME.findall(line) or _WRAPPED_FRAME.findall(
            f"{self.last_in_box} {boxed}" if boxed else ""
        )
        self.last_in_box = boxed
        if "(most recent call last)" in line:
            yield from self.flush()
            if not self.open_tracebacks:
                self.functions.clear()
            self.open_tracebacks += line.count("(most recent call last)")
            self.is_complete = False
        elif _DUMP_START.search(line):
            yield from self._start_dump()
        elif spied := _PY_SPY_FRAME.search(line):
            if not self.is_dump:
                yield from self._start_dump()
            self.functions.append(spied[1])
        elif frames:
            yield from self._flush_error()
            self.functions += frames
            self.has_error = self.is_complete = False
        elif not (self.is_dump or boxed) and (error := self._error_in(line)):
            yield from self._flush_error()
            if self.is_complete:
                self.functions.clear()
            self.error, self.message, self.has_error = error[1], [error[2] or ""], True
            self.is_complete = self.open_tracebacks == 1
            self.open_tracebacks = max(0, self.open_tracebacks - 1)
        elif self.error and len(self.message) < _MESSAGE_LINES:
            self.message.append(line.strip())

    def flush(self) -> Iterator[Trace]:
        yield from self._flush_error()
        if self.is_dump:
            if self.functions:
                yield Trace(tuple(reversed(self.functions)))
            self.functions.clear()
            self.is_dump = False

    def close(self) -> Iterator[Trace]:
        if self.functions and not (self.is_dump or self.has_error):
            yield Trace(tuple(self.functions), is_cut=True)
        yield from self.flush()

    def _error_in(self, line: str) -> re.Match[str] | None:
        return _ERROR.search(line) or (_OTHER_ERROR.match(line) if self.open_tracebacks else None)

    def _start_dump(self) -> Iterator[Trace]:
        yield from self.flush()
        self.functions.clear()
        self.is_dump, self.open_tracebacks = True, 0

    def _flush_error(self) -> Iterator[Trace]:
        if self.error:
            yield Trace(tuple(self.functions), self.error, "\n".join(self.message))
        self.error = ""


def chunks_of(log: TextIO) -> Iterator[str]:
    """Whole lines, without colours."""
    while chunk := log.read(_CHUNK) + log.readline(_LONGEST_LINE):
        yield _COLOUR.sub("", chunk.replace("\0", ""))


def traces_in(chunks: Iterable[str]) -> Iterator[Trace]:
    streams: dict[str, _Stream] = defaultdict(_Stream)
    for line in _lines_near_signs(chunks):
        if line is None:
            for stream in streams.values():
                yield from stream.close()
            streams.clear()
        else:
            line = _TIMESTAMP.sub("", line)
            # srun labels a task, which under torchrun has several ranks.
            rank = _GLOBAL_RANK.search(line) or _RANK.search(line)
            text = _STRAY.sub("", _RANK.sub("", line) if rank else line).rstrip()
            yield from streams[rank[0].strip() if rank else ""].read(text)


def _lines_near_signs(chunks: Iterable[str]) -> Iterator[str | None]:
    """None ends each passage. The rest of the log is skipped without a look at its lines."""
    in_reach = 0
    for number, chunk in enumerate(chunks):
        signs = deque(
            sorted((match.start(), reach) for sign, reach in _SIGNS for match in sign.finditer(chunk))
        )
        if not (number or signs) and len(chunk) < _SHORT_PASTE:  # a message, without even its type
            yield f"Error: {' '.join(chunk.split())}"
        start = 0
        while start < len(chunk) and (in_reach or signs):
            if not in_reach:
                start = chunk.rfind("\n", 0, signs[0][0]) + 1
            end = chunk.find("\n", start) + 1 or len(chunk)
            in_reach -= 1
            while signs and signs[0][0] < end:
                in_reach = max(in_reach, signs.popleft()[1])
            # A progress bar may have left a long line without an end.
            yield chunk[start:end] if end - start < _LONGEST_LINE else _ends_of(chunk[start:end])
            if not in_reach:
                yield None
            start = end
    yield None


def _ends_of(line: str) -> str:
    return f"{line[: _LONGEST_LINE // 2]} {line[-_LONGEST_LINE // 2 :]}"
