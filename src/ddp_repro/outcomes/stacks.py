"""Tells a stack: the call that people know, and their own line."""

from collections.abc import Iterator
from itertools import groupby, takewhile

from .model import Frame, Stack
from .secrets import Secrets

_INNERMOST_FRAMES = 4


def place_of(stack: Stack) -> str:
    if not stack:
        return "at an unknown place"
    users = users_frame(stack)
    return f"in {waiting_call(stack)}" + (f" at {users.file}:{users.line}" if users else "")


def waiting_call(stack: Stack) -> str:
    inner = takewhile(lambda frame: frame.in_library, reversed(stack))
    # The outermost of torch.distributed's frames is the call that people know by name.
    in_c10d = (frame for frame in inner if frame.file.endswith("torch/distributed/distributed_c10d.py"))
    calls = [frame for frame in in_c10d if frame.function != "wrapper"]
    return (calls or stack)[-1].function if stack else "an unknown call"


def users_frame(stack: Stack) -> Frame | None:
    return next((frame for frame in reversed(stack) if not frame.in_library), None)


def stack_lines(stack: Stack) -> Iterator[str]:
    """The user's frames with their source, and the innermost few of the libraries'."""
    innermost = len(stack) - _INNERMOST_FRAMES
    for hidden, run in groupby(enumerate(stack), lambda pair: pair[1].in_library and pair[0] < innermost):
        frames = [frame for _, frame in run]
        if hidden:
            yield f"... {len(frames)} library {'frames' if len(frames) > 1 else 'frame'}"
            continue
        for frame, repeats in groupby(frames):
            times = len(list(repeats))
            repeated = f" ({times} times)" if times > 1 else ""
            yield f'File "{frame.file}", line {frame.line}, in {frame.function}{repeated}'
            if not frame.in_library and frame.source:
                yield f"  {Secrets().hide(frame.source)}"
