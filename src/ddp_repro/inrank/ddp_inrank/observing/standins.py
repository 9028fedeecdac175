"""Observes calls to a function, through a stand-in that behaves as the function does."""

from __future__ import annotations

import sys
from contextlib import suppress
from functools import partial, update_wrapper, wraps
from types import BuiltinFunctionType, FrameType
from typing import Any, Callable, Generator, Iterator, NamedTuple, Optional

from .. import IMPORT_ROOT, WARM_ENTRY


class Call(NamedTuple):
    """The observer may change the arguments."""

    args: list[Any]
    kwargs: dict[str, Any]

    def given(self, position: int, name: str) -> Any:
        return self.args[position] if position < len(self.args) else self.kwargs.get(name)


class Result:
    """The observer may change the value."""

    def __init__(self, value: Any = None, error: BaseException | None = None) -> None:
        self.value, self.error = value, error


Steps = Generator[None, Result, None]
Observer = Callable[[Call], Optional[Steps]]
"""Runs before the call. If it yields, it goes on after the call, and gets the result."""
is_being_traced: Callable[[], bool] = bool
"""True only while torch.compile reads the code, which must then find nothing of the observer in it."""


def observe(owner: Any, name: str, observer: Observer) -> None:
    original = getattr(owner, name)
    replacement = stand_in(original, observer)
    if isinstance(original, BuiltinFunctionType):
        replacement = update_wrapper(_Builtin(replacement), original)
        replacement.__module__ = owner.__name__  # where pickle will look for it
    setattr(owner, name, replacement)


def stand_in(original: Callable[..., Any], observer: Observer) -> Callable[..., Any]:
    @wraps(original)
    def observed(*args: Any, **kwargs: Any) -> Any:
        if is_being_traced():
            return original(*args, **kwargs)
        call, steps = Call(list(args), kwargs), None
        with suppress(Exception):  # bad arguments are for the function to refuse
            steps = observer(call)
            if steps:
                next(steps)
        try:
            result = Result(original(*call.args, **call.kwargs))
        except BaseException as error:
            # Leaves this frame out of the job's traceback, from Python 3.11.
            error.__traceback__ = error.__traceback__ and error.__traceback__.tb_next
            _resume(steps, Result(error=error))
            raise
        _resume(steps, result)
        return result.value

    return observed


def _resume(steps: Steps | None, result: Result) -> None:
    if steps:
        with suppress(Exception):
            steps.send(result)


class _Builtin(partial):  # type: ignore[type-arg]
    """Unlike a function, a built-in does not become a method when a class holds it."""

    __name__: str
    __wrapped__: object

    def __get__(self, instance: object, owner: object = None) -> _Builtin:
        return self

    def __reduce__(self) -> str:
        return self.__name__

    def __repr__(self) -> str:
        return repr(self.__wrapped__)


def callers() -> Iterator[FrameType]:
    """The job's frames in this thread, the innermost first."""
    frame: FrameType | None = sys._getframe()
    while frame and frame.f_code.co_filename != WARM_ENTRY:
        if not frame.f_code.co_filename.startswith(IMPORT_ROOT):
            yield frame
        frame = frame.f_back
