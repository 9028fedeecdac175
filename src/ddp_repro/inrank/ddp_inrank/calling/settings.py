"""Settings that hold for a whole process. pytest's process reads them, and a rank writes them."""

from __future__ import annotations

import sys
import warnings
from contextlib import suppress
from importlib import import_module
from operator import attrgetter
from typing import Any, Callable, NamedTuple

VARIES = object()
"""In place of a default that depends on the machine or the release."""


class Setting(NamedTuple):
    module: str
    read: Callable[[Any], Any]
    write: Callable[[Any, Any], object]
    default: object = VARIES


def _functions(module: str, getter: str, setter: str, default: object = VARIES) -> Setting:
    return Setting(module, lambda m: attrgetter(getter)(m)(), lambda m, v: attrgetter(setter)(m)(v), default)


def _backend_flag(backend: str, name: str, default: object = VARIES) -> Setting:
    owner = attrgetter(f"backends.{backend}")
    return Setting(
        "torch", lambda t: getattr(owner(t), name), lambda t, v: setattr(owner(t), name, v), default
    )


def _autocast(device: str) -> Setting:
    def read(torch: Any) -> object:
        if torch.__version__ >= "2.4":
            return torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else None
        if device == "cpu":
            return torch.get_autocast_cpu_dtype() if torch.is_autocast_cpu_enabled() else None
        return torch.get_autocast_gpu_dtype() if torch.is_autocast_enabled() else None

    return Setting("torch", read, lambda t, v: _enter(t.autocast(device, v, enabled=v is not None)), None)


def _default_device(torch: Any) -> str | None:
    modes = torch.overrides._get_current_function_mode_stack()
    return next(
        (str(mode.device) for mode in reversed(modes) if type(mode).__name__ == "DeviceContext"), None
    )


def _decimal_rules(context: Any) -> object:
    return context.prec, context.rounding, [signal for signal, trapped in context.traps.items() if trapped]


def _set_torch_state(torch: Any, state: list[int]) -> None:
    tensor = torch.tensor(state, dtype=torch.uint8, device="cpu")
    torch.manual_seed(torch.Generator().set_state(tensor).initial_seed())  # for the GPUs
    torch.set_rng_state(tensor)


_entered: list[object] = []


def _enter(context: Any) -> None:
    _entered.append(context)  # some leave their mode when they are collected
    context.__enter__()


SETTINGS = {
    "torch's default dtype": Setting(
        "torch",
        lambda torch: str(torch.get_default_dtype()),
        lambda torch, name: torch.set_default_dtype(getattr(torch, name.partition(".")[2])),
        "torch.float32",
    ),
    "torch's default device": Setting("torch", _default_device, lambda t, v: t.set_default_device(v), None),
    # Ahead of grad mode, which it also sets.
    "inference mode": Setting(
        "torch", lambda t: t.is_inference_mode_enabled(), lambda t, v: _enter(t.inference_mode(v)), False
    ),
    "grad mode": _functions("torch", "is_grad_enabled", "set_grad_enabled", True),
    "anomaly detection": Setting(
        "torch",
        lambda torch: (torch.is_anomaly_enabled(), torch.is_anomaly_check_nan_enabled()),
        lambda torch, flags: torch.set_anomaly_enabled(*flags),
        (False, True),
    ),
    "deterministic algorithms": _functions(
        "torch", "get_deterministic_debug_mode", "set_deterministic_debug_mode", 0
    ),
    "matmul precision": _functions(
        "torch", "get_float32_matmul_precision", "set_float32_matmul_precision", "highest"
    ),
    "torch's repeated warnings": _functions("torch", "is_warn_always_enabled", "set_warn_always", False),
    "torch's threads": _functions("torch", "get_num_threads", "set_num_threads"),
    "sparse tensor checks": _functions(
        "torch", "_C._check_sparse_tensor_invariants", "_C._set_check_sparse_tensor_invariants"
    ),
    "tensor sharing": _functions("torch.multiprocessing", "get_sharing_strategy", "set_sharing_strategy"),
    "autocast on cpu": _autocast("cpu"),
    "autocast on cuda": _autocast("cuda"),
    "cudnn.enabled": _backend_flag("cudnn", "enabled", True),
    "cudnn.benchmark": _backend_flag("cudnn", "benchmark", False),
    "cudnn.deterministic": _backend_flag("cudnn", "deterministic", False),
    "cudnn.allow_tf32": _backend_flag("cudnn", "allow_tf32"),
    "mkldnn.enabled": _backend_flag("mkldnn", "enabled", True),
    "NumPy's error handling": Setting(
        "numpy",
        lambda numpy: numpy.geterr(),
        lambda numpy, handling: numpy.seterr(**handling),
        {"divide": "warn", "over": "warn", "under": "ignore", "invalid": "warn"},
    ),
    "the start method": Setting(
        "multiprocessing",
        lambda module: module.get_start_method(allow_none=True),
        lambda module, method: module.set_start_method(method, force=True),
    ),
    "the recursion limit": _functions("sys", "getrecursionlimit", "setrecursionlimit"),
    "the socket timeout": _functions("socket", "getdefaulttimeout", "setdefaulttimeout", None),
    "the garbage collector": Setting(
        "gc", lambda gc: gc.isenabled(), lambda gc, on: gc.enable() if on else gc.disable(), True
    ),
    "the decimal context": Setting(
        "decimal",
        lambda decimal: _decimal_rules(decimal.getcontext()),
        lambda decimal, v: decimal.setcontext(decimal.Context(v[0], v[1], traps=v[2])),
    ),
    "logging.disable": Setting("logging", lambda m: m.root.manager.disable, lambda m, v: m.disable(v), 0),
}

GENERATORS = {
    "torch": Setting(
        "torch",
        lambda torch: torch.default_generator.get_state().tolist(),
        _set_torch_state,
    ),
    "numpy": _functions("numpy.random", "get_state", "set_state"),
    "random": _functions("random", "getstate", "setstate"),
}


def read(table: dict[str, Setting]) -> dict[str, Any]:
    """Imports nothing, and leaves out what this release lacks."""
    values = {}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for name, setting in table.items():
            if setting.module in sys.modules:
                with suppress(AttributeError, TypeError, RuntimeError):
                    values[name] = setting.read(sys.modules[setting.module])
    return values


def write(table: dict[str, Setting], values: dict[str, Any]) -> None:
    for name, setting in table.items():
        if name in values:
            setting.write(import_module(setting.module), values[name])
