"""Keeps torch.compile from taking the observer's functions for the job's."""

from __future__ import annotations

from types import CodeType, FunctionType
from typing import Any, Iterable, Iterator, Mapping

from .. import IMPORT_ROOT
from . import journal, standins
from .imports import when_imported


def install() -> None:
    when_imported("torch", _learn_to_notice_tracing)
    hide(globals(), vars(journal), vars(standins))


def _learn_to_notice_tracing(torch: Any) -> None:
    newer = getattr(getattr(torch, "compiler", None), "is_dynamo_compiling", None)
    standins.is_being_traced = newer or torch._utils.is_compiling


def hide(*namespaces: Mapping[str, Any]) -> None:
    """Every function and method of these modules, but not those that they call."""

    def skip_all(eval_frame: Any) -> None:
        for namespace in namespaces:
            classes = [each for each in namespace.values() if isinstance(each, type)]
            members = [*namespace.values(), *(each for kind in classes for each in vars(kind).values())]
            for code in _with_nested(each.__code__ for each in members if _is_own(each)):
                eval_frame.skip_code(code)

    when_imported("torch._dynamo.eval_frame", skip_all)


def switch_of(torch: Any) -> Any:
    """A function that sets the compiler of this thread, and returns the one before."""
    dynamo = getattr(torch._C, "_dynamo", None)
    return dynamo.eval_frame.set_eval_frame if dynamo else lambda compiler: None


def _is_own(value: object) -> bool:
    return isinstance(value, FunctionType) and value.__code__.co_filename.startswith(IMPORT_ROOT)


def _with_nested(constants: Iterable[object]) -> Iterator[CodeType]:
    for each in constants:
        if isinstance(each, CodeType):
            yield each
            yield from _with_nested(each.co_consts)
