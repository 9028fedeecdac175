"""Finds the modules that hold some parameters, and names what is in them as the user would."""

from __future__ import annotations

import gc
import sys
from functools import partial
from itertools import chain, compress, tee
from typing import Any, Collection, Iterator

from ..observing.events import text

_WRAPPED_IN = ("module", "_forward_module", "_orig_mod", "_original_module", "_fsdp_wrapped_module")


def unwrapped(module: Any) -> Any:
    """Wrappers differ between releases, and the user's names have none of them."""
    while not type(module).__module__.startswith("__") and not vars(module)["_parameters"]:
        children = vars(module)["_modules"]
        if not children or not all(name in _WRAPPED_IN for name in children.keys()):  # noqa: SIM118
            break
        module = next(iter(children.values()))
    return module


def named_modules(root: Any) -> Iterator[tuple[str, Any]]:
    """Not torch's own method, which a module may override."""
    waiting, seen = [("", root)], set()
    while waiting:
        name, module = waiting.pop()
        if module is not None and id(module) not in seen and _is_built(module):
            seen.add(id(module))
            yield name, module
            children = list(vars(module)["_modules"].items())[::-1]
            waiting += [(name if key == "_orig_mod" else _joined(name, key), each) for key, each in children]


def named_parameters(root: Any) -> Iterator[tuple[str, Any]]:
    for name, module in named_modules(root):
        for key, parameter in vars(module)["_parameters"].items():
            if parameter is not None:
                yield _joined(name, key), parameter


def _joined(outer: str, inner: str) -> str:
    return text(f"{outer}.{inner}" if outer else inner)


def roots_holding(parameters: Collection[int]) -> list[Any]:
    """The outermost modules with any of these ids in them, the largest first."""
    everyone = _all_modules()
    children = {id(each) for module in everyone for each in vars(module).get("_modules", {}).values()}
    roots = {
        id(root): root for root in (unwrapped(m) for m in everyone if id(m) not in children and _is_built(m))
    }
    held = {key: [id(each) for _, each in named_parameters(root)] for key, root in roots.items()}
    holders = [key for key, ids in held.items() if any(each in parameters for each in ids)]
    return [roots[key] for key in sorted(holders, key=lambda key: -len(held[key]))]


def _is_built(module: Any) -> bool:
    return "_modules" in vars(module)


def _all_modules() -> list[Any]:
    """All in one native call: a thread that ran meanwhile could not finish a tuple that the list holds."""
    objects, again = tee(chain.from_iterable(map(gc.get_objects, [None])))
    is_module = partial(type.__subclasscheck__, sys.modules["torch"].nn.Module)
    return list(compress(objects, map(is_module, map(type, again))))
