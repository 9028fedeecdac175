"""Tells a stack: the call that people know, and their own line."""

import re
from collections.abc import Iterator
from itertools import groupby, takewhile

from .model import Frame, Stack
from .secrets import Secrets

PASSES_ON = re.compile(r"_?(wrap|decorat|inner$|call_impl)")
"""The functions that only pass a call on."""
_INNERMOST_FRAMES = 4
_C10D = "torch/distributed/distributed_c10d.py"
_WAITS_FOR_WORKER = ("data/dataloader.py", "_try_get_data")
_HANDLES_SIGNAL = ("connectors/signal_connector.py", "__call__")
_TRAINING_LOOPS = (("trainer/trainer.py", "_fit_impl"), ("transformers/trainer.py", "_inner_training_loop"))
# Library calls that people know by name, each as the end of its file's path and its function.
_KNOWN_CALLS = {
    ("trainer/trainer.py", "save_checkpoint"): "save_checkpoint",
    ("fabric/fabric.py", "save"): "fabric.save",
    ("fabric/fabric.py", "all_reduce"): "fabric.all_reduce",
    ("torchmetrics/metric.py", "sync"): "a metric's compute",
    ("parallel/distributed.py", "forward"): "DDP's forward",
    ("parallel/distributed.py", "__init__"): "DDP's set-up",
    ("transformers/trainer.py", "evaluate"): "evaluate",
    ("training_epoch_loop.py", "_broadcast_sigterm_tensor"): "the start of Lightning's next batch",
    (_C10D, "all_gather_object"): "all_gather_object",
    (_C10D, "gather_object"): "gather_object",
    (_C10D, "broadcast_object_list"): "broadcast_object_list",
}


def place_of(stack: Stack) -> str:
    if not stack:
        return "at an unknown place"
    users = users_frame(stack)
    within = ", in a signal handler" if is_in_signal_handler(stack) else ""
    return f"in {waiting_call(stack)}{within}" + (f" at {users.file}:{users.line}" if users else "")


def waiting_call(stack: Stack) -> str:
    inner = list(takewhile(lambda frame: frame.in_library, reversed(stack)))
    # The outermost of torch.distributed's frames is the call that people know by name.
    calls = [frame for frame in inner if frame.file.endswith(_C10D) and frame.function != "wrapper"]
    if not calls and is_backward(stack):
        return "backward"
    if not calls and waits_for_a_worker(tuple(inner)):
        return "a DataLoader's wait for its worker"
    return (calls or stack)[-1].function if stack else "an unknown call"


def known_call(stack: Stack) -> str | None:
    """The outermost one that the user's last line led to."""
    inner = list(takewhile(lambda frame: frame.is_installed, reversed(stack)))
    names = (name for frame in inner[::-1] for mark, name in _KNOWN_CALLS.items() if _is(frame, mark))
    return next(names, None)


def is_backward(stack: Stack) -> bool:
    return bool(stack) and "/torch/autograd/" in stack[-1].file and "backward" in stack[-1].function


def is_in_collective(stack: Stack) -> bool:
    return any(frame.file.endswith(_C10D) for frame in stack)


def is_in_library_call(stack: Stack, function: str) -> bool:
    return any(frame.function == function and frame.is_installed for frame in stack)


def is_in_signal_handler(stack: Stack) -> bool:
    """One of Lightning's. The user's own shows as any other function of theirs."""
    return any(_is(frame, _HANDLES_SIGNAL) for frame in stack)


def waits_for_a_worker(stack: Stack) -> bool:
    return any(_is(frame, _WAITS_FOR_WORKER) for frame in stack)


def users_frame(stack: Stack) -> Frame | None:
    """The project's innermost. If the project is itself installed, that of any package not known here."""
    unknown = [frame for frame in reversed(stack) if not frame.in_library]
    return min(unknown, key=lambda frame: frame.is_installed, default=None)


def asking_line(stack: Stack) -> Frame | None:
    """The project's line that asked for this. None for what a trainer does by itself, far below `fit`."""
    frame = users_frame(stack)
    below = takewhile(lambda each: each is not frame, reversed(stack))
    return None if is_in_trainer(tuple(below)) else frame


def is_in_trainer(stack: Stack) -> bool:
    """In the training loop of Lightning or of Hugging Face."""
    return any(_is(frame, mark) for frame in stack for mark in _TRAINING_LOOPS)


def stack_lines(stack: Stack) -> Iterator[str]:
    """The user's frames with their source, the libraries' that tell what goes on, and the innermost few."""
    innermost = len(stack) - _INNERMOST_FRAMES
    for hidden, run in groupby(enumerate(stack), lambda pair: pair[0] < innermost and _is_dull(pair[1])):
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


def _is_dull(frame: Frame) -> bool:
    is_telling = frame.file.endswith(_HANDLES_SIGNAL[0]) or _is(frame, _WAITS_FOR_WORKER)
    return frame.in_library and not is_telling and frame.function != "save_checkpoint"


def _is(frame: Frame, mark: tuple[str, str]) -> bool:
    return frame.function == mark[1] and frame.file.endswith(mark[0])
