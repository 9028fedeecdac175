"""Shows a job's output as it comes, each line with its rank."""

import codecs
import math
import os
import re
import shutil
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TextIO

from ..inrank.ddp_inrank import OUTPUT
from ..outcomes.secrets import Secrets
from ..outcomes.terminal import without_control_codes

_MOST_AT_ONCE = 256 * 1024
_LONGEST_LINE = 64 * 1024
_BETWEEN_DRAWINGS = 10.0  # where a line cannot be redrawn
_CURSOR_UP = "\x1b[A"  # tqdm goes down to draw an inner bar, and up again
_BREAK = re.compile(rf"(\r*\n|\r(?!\Z)|{re.escape(_CURSOR_UP)})")
_DISCARDED = re.compile("\0{1024,}")  # the middle of a large file is given back to the disk
_CLEAR_LINE = "\r\x1b[K"


@dataclass
class _Stream:
    """One process's output."""

    read: int = 0
    decoder: codecs.IncrementalDecoder = field(
        default_factory=lambda: codecs.getincrementaldecoder("utf-8")("replace")
    )
    unfinished: str = ""
    last_break: str = "\n"
    drawing: str = ""
    """What a progress bar shows, if that has not been printed for good."""
    drawn_at: float = -math.inf


class LiveOutput:
    def __init__(self, screen: TextIO, folder: Path, secrets: Secrets) -> None:
        self._screen, self._folder, self._secrets = screen, folder, secrets
        self._is_terminal = screen.isatty()
        self._streams: dict[int, _Stream] = {}
        self._has_bar = self._has_printed = False

    def show(self, labels: Mapping[int, str], is_last: bool = False) -> None:
        """`labels` names the processes by pid."""
        texts = {pid: self._read(pid, self._streams.setdefault(pid, _Stream())) for pid in labels}
        if any(texts.values()) or is_last:
            self._secrets.take_in(self._folder)  # after the reading, or one could come in between
        for pid, text in texts.items():
            stream, label = self._streams[pid], f"[{labels[pid]}] "
            if text or is_last:
                self._print(label, self._finished_lines(stream, text, is_last))
                self._draw(label, stream)
        if is_last and self._has_printed:
            self._write("\n")

    def _read(self, pid: int, stream: _Stream) -> str:
        with suppress(OSError), open(self._folder / OUTPUT.format(pid), "rb", buffering=0) as file:
            size = os.fstat(file.fileno()).st_size
            start = max(stream.read, size - _MOST_AT_ONCE)
            skipped, stream.read = start - stream.read, size
            text = stream.decoder.decode(os.pread(file.fileno(), size - start, start))
            text = _DISCARDED.sub("\n[... some output came too fast to be shown ...]\n", text)
            if not skipped:
                return text
            # Half a line may hold half a secret.
            stream.unfinished, text = "", text.partition("\n")[2]
            return f"[... {skipped:,} bytes came too fast to be shown ...]\n{text}"
        return ""

    def _finished_lines(self, stream: _Stream, text: str, is_last: bool) -> list[str]:
        *parts, stream.unfinished = _BREAK.split(stream.unfinished + text)
        if is_last or len(stream.unfinished) > _LONGEST_LINE:
            parts, stream.unfinished = [*parts, stream.unfinished.rstrip("\r"), ""], ""
        lines = []
        for piece, ending in zip(parts[::2], parts[1::2], strict=True):
            if ending in ("\r", _CURSOR_UP):
                stream.drawing = piece or stream.drawing
            elif piece or (stream.last_break != _CURSOR_UP and (ending or stream.drawing)):
                lines.append(piece or stream.drawing)
                stream.drawing = ""
            stream.last_break = ending
        if stream.last_break == "\r" or stream.unfinished.endswith("\r"):
            stream.drawing = stream.unfinished.rstrip("\r") or stream.drawing
        return lines

    def _print(self, label: str, lines: list[str]) -> None:
        if lines:
            text = without_control_codes(self._secrets.hide("\n".join(lines)))
            self._write("".join(f"{label}{line}\n" for line in text.split("\n")))

    def _draw(self, label: str, stream: _Stream) -> None:
        if not stream.drawing.strip():
            return
        if self._is_terminal:
            line = label + without_control_codes(self._secrets.hide(stream.drawing))
            self._write(_fitted(line, shutil.get_terminal_size().columns - 1))
            self._has_bar = True
        elif time.monotonic() >= stream.drawn_at + _BETWEEN_DRAWINGS:
            stream.drawn_at = time.monotonic()
            self._print(label, [stream.drawing])

    def _write(self, text: str) -> None:
        with suppress(BrokenPipeError):  # the job goes on without its reader
            self._screen.write(_CLEAR_LINE + text if self._has_bar else text)
            self._screen.flush()
        self._has_bar, self._has_printed = False, True


def _fitted(line: str, width: int) -> str:
    """A line that wraps cannot be redrawn."""
    return line if len(line) <= width else f"{line[: width - 1]}…"
