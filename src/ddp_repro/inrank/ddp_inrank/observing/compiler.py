"""Keeps torch.compile from taking the observer's functions for the job's."""

from __future__ import annotations

from types import CodeType, FunctionType
from typing import Any, Iterable, Iterator, Mapping

from .imports import when_imported


def hide(*namespaces: Mapping[str, Any]) -> None:
    """Every function of these modules, but not those that they call."""

    def skip_all(eval_frame: Any) -> None:
        for namespace in namespaces:
            for code in _with_nested(each.__code__ for each in namespace.values() if _is_own(each)):
                eval_frame.skip_code(code)

    when_imported("torch._dynamo.eval_frame", skip_all)


def switch_of(torch: Any) -> Any:
    """A function that sets the compiler of this thread, and returns the one before."""
    dynamo = getattr(torch._C, "_dynamo", None)
    return dynamo.eval_frame.set_eval_frame if dynamo else lambda compiler: None


def _is_own(value: object) -> bool:
    return isinstance(value, FunctionType) and value.__module__.startswith("ddp_inrank.")


def _with_nested(constants: Iterable[object]) -> Iterator[CodeType]:
    for each in constants:
        if isinstance(each, CodeType):
            yield each
            yield from _with_nested(each.co_consts)
