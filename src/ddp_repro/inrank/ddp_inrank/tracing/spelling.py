"""Writes a value as source code. `__ref__(module, name)` stands for something that must be imported."""

from __future__ import annotations

import enum
import functools
import inspect
import math
import os
import sys
from collections.abc import Iterable, Mapping
from keyword import iskeyword
from pathlib import PurePath
from typing import Any

SCALARS = (type(None), bool, int, float, str)
_MOST_ITEMS, _LONGEST_TEXT = 200, 1000
_MOST_SAMPLES = 64
_ROWS_LOOKED_AT = 100_000
_LARGEST_BOUND = 99_999  # a larger value in the data may be somebody's number

built: dict[int, tuple[object, str]] = {}
"""By id: each object that Hydra made, and the call that makes it."""


class Unspellable(Exception):
    pass


def literal(value: Any, builds: bool = False) -> str:
    """If it `builds`, the configuration of an object is written as the call that makes the object."""
    kind = type(value)
    if kind is float and not math.isfinite(value):
        return f"float('{value}')"
    if kind in SCALARS and len(repr(value)) <= _LONGEST_TEXT:
        return repr(value)
    if id(value) in built:
        return built[id(value)][1]
    if kind.__name__ in ("DictConfig", "ListConfig"):
        plain = literal(sys.modules["omegaconf"].OmegaConf.to_container(value, resolve=True), builds)
        return plain if builds else f"__ref__('omegaconf', 'OmegaConf').create({plain})"
    if kind in (list, tuple, dict) and len(value) <= _MOST_ITEMS:
        return _container(value, builds)
    if isinstance(value, PurePath):
        return f"__ref__('pathlib', 'Path')({os.fspath(value)!r})"
    if isinstance(value, enum.Enum):
        has_name = _is_a_name(value.name or "")  # flags that are combined have none
        return f"{reference(kind)}.{value.name}" if has_name else call(reference(kind), [value.value], {})
    if kind is functools.partial:
        return call("__ref__('functools', 'partial')", [value.func, *value.args], value.keywords)
    if kind.__module__ == "torch" and kind.__name__ == "dtype":
        return _torch(str(value).partition(".")[2])
    if kind.__module__ == "torch" and kind.__name__ == "device":
        return f"{_torch('device')}({str(value)!r})"
    return reference(value)


def _container(value: Any, builds: bool) -> str:
    if not isinstance(value, dict):
        items = "".join(f"{literal(item, builds)}," for item in value)
        return f"[{items}]" if isinstance(value, list) else f"({items})"
    if builds and ("_target_" in value or "class_path" in value):
        return _construction(value)
    return "{" + ",".join(f"{literal(key)}:{literal(item, builds)}" for key, item in value.items()) + "}"


def _construction(config: dict[str, Any]) -> str:
    if "class_path" in config:
        target = locate(config["class_path"])
        keywords = without_defaults(target, {**config.get("init_args", {}), **config.get("dict_kwargs", {})})
        # LightningCLI gives these to a model as functions that still want their first argument.
        is_partial = any(each.__module__.startswith("torch.optim") for each in inspect.getmro(target))
    else:
        target, is_partial = locate(config["_target_"]), config.get("_partial_", False)
        keywords = {key: item for key, item in config.items() if not (key[0] == key[-1] == "_")}
    arguments, builds = config.get("_args_", []), config.get("_recursive_", True)
    if is_partial:
        return call("__ref__('functools', 'partial')", [target, *arguments], keywords, builds)
    return call(reference(target), arguments, keywords, builds)


def locate(path: str) -> Any:
    from pydoc import locate

    return locate(path)


def call(function: str, arguments: Iterable[Any], keywords: Mapping[str, Any], builds: bool = True) -> str:
    spelled = {name: literal(value, builds) for name, value in keywords.items()}
    named = (
        f"{name}={text}" if _is_a_name(name) else f"**{{{name!r}:{text}}}" for name, text in spelled.items()
    )
    return f"{function}({','.join([*(literal(each, builds) for each in arguments), *named])})"


def _is_a_name(text: str) -> bool:
    return text.isidentifier() and not iskeyword(text)


def without_defaults(function: Any, keywords: Mapping[str, Any]) -> dict[str, Any]:
    defaults = {name: each.default for name, each in inspect.signature(function).parameters.items()}
    return {name: value for name, value in keywords.items() if defaults.get(name, ...) != value}


def reference(value: Any) -> str:
    """Of a class or a function, through the outermost package that has it."""
    if not (inspect.isclass(value) or inspect.isroutine(value)):
        raise Unspellable
    parts, name = (getattr(value, "__module__", None) or "").split("."), value.__name__
    for depth in range(1, len(parts) + 1):
        module = ".".join(parts[:depth])
        if getattr(sys.modules.get(module), name, None) is value and all(map(_is_a_name, parts[:depth])):
            return f"__ref__({module!r}, {name!r})"
    raise Unspellable


def is_dataset(value: Any) -> bool:
    names = {each.__name__ for each in type(value).__mro__}
    return "Dataset" in names and "IterableDataset" not in names and hasattr(value, "__len__")


def random_like(value: Any) -> str:
    """Of the same shapes and types, with none of the content."""
    if is_dataset(value) or (type(value) is list and len(value) > _MOST_SAMPLES):
        return _random_samples(value)
    if type(value).__module__ == "numpy":
        return _random_array(value) if value.shape else "0"
    if isinstance(value, sys.modules["torch"].Tensor):
        return _random_tensor(value)
    if isinstance(value, Mapping):
        return "{" + ",".join(f"{literal(key)}:{random_like(item)}" for key, item in value.items()) + "}"
    if type(value) is list and _are_numbers(value):
        return _random_samples(value)
    if type(value) in (list, tuple):
        items = "".join(f"{random_like(item)}," for item in value)
        return f"[{items}]" if isinstance(value, list) else f"({items})"
    if type(value) in SCALARS:
        return repr("x" if isinstance(value, str) else type(value)())
    raise Unspellable


def loader_like(loader: Any) -> str:
    return f"__ref__('torch.utils.data', 'DataLoader')({random_like(loader.dataset)}, {loader.batch_size})"


def _are_numbers(values: Any) -> bool:
    return type(values) is list and bool(values) and all(type(each) in (int, float) for each in values)


def _random_samples(samples: Any) -> str:
    if _are_numbers(samples):
        return f"{_random_tensor(sys.modules['torch'].tensor(samples))}.tolist()"
    return f"[{random_like(samples[0])} for _ in range({len(samples)})]"


def _random_tensor(tensor: Any) -> str:
    shape, dtype = tuple(tensor.shape), str(tensor.dtype).partition(".")[2]
    options = "" if dtype in ("float32", "int64") else f", dtype={_torch(dtype)}"
    if tensor.device.type != "cpu":
        options += f", device={str(tensor.device)!r}"
    if tensor.is_floating_point() or tensor.is_complex():
        return f"{_torch('randn')}({str(list(shape))[1:-1] or '()'}{options})"
    return f"{_torch('randint')}({_bound(tensor)}, {shape}{options})"


def _random_array(array: Any) -> str:
    if array.dtype.kind == "f":
        return f"__ref__('numpy', 'random').random({array.shape}).astype({array.dtype.name!r})"
    top = _bound(array[:_ROWS_LOOKED_AT])
    return f"__ref__('numpy', 'random').randint({top}, size={array.shape}, dtype={array.dtype.name!r})"


def _bound(numbers: Any) -> int:
    return min(max(int(numbers.max()) + 1, 2), _LARGEST_BOUND)


def layer_like(given: Any, returned: Any) -> str:
    """The smallest model that turns a tensor like the one into a tensor like the other."""
    width = returned.shape[-1]
    if not given.is_floating_point() and given.shape == returned.shape[:-1]:
        return f"{_layer('Embedding')}({max(int(given.max()) + 1, width)}, {width})"
    if given.shape[:-1] == returned.shape[:-1]:
        return f"{_layer('Linear')}({given.shape[-1]}, {width})"
    if returned.dim() == 2:
        linear = f"{_layer('Linear')}({given.shape[1:].numel()}, {width})"
        return f"{_layer('Sequential')}({_layer('Flatten')}(), {linear})"
    raise Unspellable


def _torch(name: str) -> str:
    return f"__ref__('torch', {name!r})"


def _layer(name: str) -> str:
    return f"__ref__('torch.nn', {name!r})"
