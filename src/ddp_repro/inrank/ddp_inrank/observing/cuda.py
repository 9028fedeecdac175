"""Recognises the threads of CUDA's driver, by their names."""

from __future__ import annotations

import re
from contextlib import suppress

# The first comes once anything has counted the GPUs, as every backward pass does; the second with a context.
_KINDS = {"driver": re.compile(r"cuda[0-9a-f]{8,}"), "context": re.compile(r"cuda-EvtHandlr")}


def kind_of_thread(native_id: int | str) -> str | None:
    with suppress(OSError), open(f"/proc/self/task/{native_id}/comm", errors="replace") as file:
        return kind_by_name(file.read().rstrip())
    return None


def kind_by_name(name: str) -> str | None:
    return next((kind for kind, pattern in _KINDS.items() if pattern.fullmatch(name)), None)
