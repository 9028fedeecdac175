"""Tells what a run said from what is different in every run: addresses, ports, temporary paths and times."""

import re
import tempfile
from collections import defaultdict
from collections.abc import Iterable

from ..inrank.ddp_inrank import LAYER
from .step import Step

_LEFT_OUT = "…"
_IN_PATH = r"""[^\s'":,;()\[\]]"""
_NUMBER = re.compile(r"(\d+(?:\.\d+)?(?:e[-+]?\d+)?)")
_INCIDENTAL = re.compile(
    rf"""
      {_IN_PATH}*/{re.escape(LAYER)}(?=/)                    # where a release is installed
    | \b0x[0-9a-f]{{6,}}                                     # an address
    | \b[0-9a-f]{{8}}(?:-?[0-9a-f]{{4}}){{3}}-?[0-9a-f]{{12}}\b  # a UUID
    | \btmp[a-z0-9_]{{8}}\b                                  # a name from tempfile
    | \b\d{{4}}-\d\d-\d\d(?:[T\ _/]\d\d[:-]\d\d[:-]\d\d(?:[.,]\d+)?)?
    | \b\d\d?:\d\d:\d\d(?:[.,]\d+)?
    | \b\d+\.\d+(?=\ ?(?:ms|s|secs?|seconds)\b)              # a measured time; whole ones are mostly settings
    | (?P<lead>(?:\b(?:port|pid)[\ =:]+|(?:localhost|\d+\.\d+\.\d+\.\d+|::1?)(?:\]?:|',\ )))\d+
    """,
    re.VERBOSE | re.IGNORECASE,
)


class Wording:
    """Learns from repeated runs: a number that differs between two runs of one release is incidental too."""

    def __init__(self, runs: Iterable[Step]) -> None:
        self._unsteady: dict[tuple[str, ...], set[int]] = defaultdict(set)
        first_runs: dict[tuple[str, tuple[str, ...]], list[str]] = {}
        for run in runs:
            parts, form = _parts(run), form_of(run)
            first = first_runs.setdefault((run.label, form), parts)
            self._unsteady[form].update(at for at, part in enumerate(parts) if part != first[at])

    def of(self, step: Step) -> str:
        """Its behaviour's words, with … for all that is incidental."""
        unsteady = self._unsteady[form_of(step)]
        return "".join(_LEFT_OUT if at in unsteady else part for at, part in enumerate(_parts(step)))


def form_of(step: Step) -> tuple[str, ...]:
    """Equal for two steps whose words differ at most in numbers."""
    return tuple(_parts(step)[::2])


def _parts(step: Step) -> list[str]:
    """Text and numbers by turns."""
    words = _INCIDENTAL.sub(lambda found: (found["lead"] or "") + _LEFT_OUT, step.behaviour.words)
    folders = "|".join(map(re.escape, (tempfile.gettempdir(), "/tmp", "/var/tmp", "/dev/shm")))
    # The name of a file inside a temporary folder is the job's own choice, so it stays.
    words = re.sub(rf"(?<![\w./…])(?:{folders})/(?:{_IN_PATH}+(?=/)|{_IN_PATH}+)", _LEFT_OUT, words)
    if "." in step.label:
        words = re.sub(rf"(?<![\d.]){re.escape(step.label)}(?!\.?\d)", "<its version>", words)
    return _NUMBER.split(words)
