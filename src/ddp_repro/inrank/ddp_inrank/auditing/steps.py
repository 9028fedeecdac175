"""Records optimizer steps: the learning rates, and a checksum of some parameters, which take turns.

A checksum is a weighted sum of a few values, so it also tells how far two runs are apart.
"""

from __future__ import annotations

import sys
from operator import mul
from time import monotonic
from typing import Any, Sequence
from weakref import WeakKeyDictionary, ref

from ..observing import journal
from ..observing.events import text
from ..observing.imports import when_imported
from ..observing.standins import Call, callers, observe
from . import content, exchanges, ledger, modules, naming, replicas

_PARAMETERS_AT_A_TIME, _VALUES, _VALUES_OF_A_GRADIENT = 16, 128, 16
_FACTORS = [(place * 97 % 251 - 125.5) / 126 for place in range(_VALUES)]
_MOST_OPTIMIZERS, _MOST_RATES = 256, 64


class _Optimizer:
    def __init__(self) -> None:
        global _made
        self.number, _made = _made, _made + 1
        self.steps = 0
        self.size = 0
        """How many parameters it had when it was last described."""
        self.turn = 0
        self.is_new = False
        self.modules: list[tuple[str, ref[Any]]] = []
        self.in_eval_mode: list[str] | None = None
        self.forwards = 0, 0


_optimizers: WeakKeyDictionary[Any, _Optimizer] = WeakKeyDictionary()
_made_at: WeakKeyDictionary[Any, str] = WeakKeyDictionary()
_made = 0


def install() -> None:
    when_imported("torch.optim.optimizer", lambda module: observe(module.Optimizer, "__init__", _note_making))


def start_in_fork() -> None:
    global _made
    _optimizers.clear()
    _made = 0


def _note_making(call: Call) -> None:
    if ledger.is_on:
        _made_at[call.args[0]] = journal.as_json(callers())


def before_step(optimizer: Any) -> None:
    if not ledger.is_on:
        return
    with ledger.recording():
        known = _optimizers.get(optimizer) or _optimizers.setdefault(optimizer, _Optimizer())
        size = sum([len(group["params"]) for group in optimizer.param_groups])
        if size != known.size and (ledger.in_detail or _has_peers()):
            if known.number >= _MOST_OPTIMIZERS:
                raise OSError("no room in the audit")
            _describe(optimizer, known)
            known.size, known.is_new = size, True


def after_step(optimizer: Any) -> int:
    """Returns the optimizer's number."""
    if not ledger.is_on:
        return 0
    with ledger.recording():
        known = _optimizers[optimizer]
        known.steps += 1
        if known.size:
            _check(optimizer, known)
        return known.number
    return 0


def _has_peers() -> bool:
    distributed = sys.modules["torch"].distributed
    return bool(
        distributed.is_available() and distributed.is_initialized() and distributed.get_world_size() > 1
    )


def _parameters(optimizer: Any) -> list[Any]:
    return [parameter for group in optimizer.param_groups for parameter in group["params"]]


def _describe(optimizer: Any, known: _Optimizer) -> None:
    parameters = _parameters(optimizer)
    described, roots = naming.describe(parameters)
    if ledger.in_detail:
        named = (pair for root in roots for pair in modules.named_modules(root))
        known.modules = [(name or type(each).__name__, ref(each)) for name, each in named]
    ledger.write(
        "optimizer",
        _made_at.get(optimizer, ""),
        number=known.number,
        name=text(type(optimizer).__name__),
        parameters=described,
        modules=[name for name, _ in known.modules],
        weights=list(map(repr, _checksums(_values(parameters)))),
    )
    exchanges.watch(parameters)


def _check(optimizer: Any, known: _Optimizer) -> None:
    counts = [(replica.forwards, replica.synced_forwards) for replica in list(replicas.known.values())]
    before, known.forwards = known.forwards, (sum(c[0] for c in counts), sum(c[1] for c in counts))
    if not (known.is_new or ledger.is_due(known.steps)):
        return
    parameters, first = _parameters(optimizer), 0
    if not known.is_new:
        first = known.turn if known.turn < known.size else 0
        parameters, known.turn = parameters[first:][:_PARAMETERS_AT_A_TIME], first + _PARAMETERS_AT_A_TIME
    values = _values(parameters)
    rates = (group["lr"] for group in optimizer.param_groups[:_MOST_RATES] if group.get("lr") is not None)
    ledger.write(
        "step",
        journal.as_json(callers()) if known.steps == 1 else "",
        number=known.number,
        at=known.steps,
        step=ledger.steps_made(),
        first=first,
        weights=list(map(repr, _checksums(values))),
        gradients=repr(sum(_checksums(_values([each.grad for each in parameters], _VALUES_OF_A_GRADIENT)))),
        rates=[repr(float(rate)) for rate in rates if content.is_number(rate)],
        forwards=[now != then for now, then in zip(known.forwards, before)],
        **(_details(known, values) if ledger.in_detail else {}),
    )
    known.is_new = False


def _details(known: _Optimizer, values: list[list[float]]) -> dict[str, object]:
    in_eval_mode = [name for name, module in known.modules if not getattr(module(), "training", True)]
    news = {} if in_eval_mode == known.in_eval_mode else {"in_eval_mode": in_eval_mode}
    known.in_eval_mode = in_eval_mode
    return {
        "sizes": [repr(sum(map(abs, each))) for each in values],
        "time": monotonic(),
        "random": content.digest(sys.modules["torch"].get_rng_state()),
        **news,
    }


def _checksums(values: list[list[float]]) -> list[float]:
    return [sum(map(mul, each, _FACTORS), 0.0) for each in values]


def _values(tensors: Sequence[Any], most: int = _VALUES) -> list[list[float]]:
    """A few from all over each tensor, in one copy from the device. None from one that cannot be read."""
    torch = sys.modules["torch"]
    views, counts = [], []
    for whole in tensors:
        tensor = getattr(whole, "_local_tensor", whole)
        size = tensor.numel() if content.is_readable(tensor) and tensor.is_floating_point() else 0
        stride = size // most - 1 | 1 if size > most else 1  # odd, so as not to stay in one column
        counts.append(min(size, most))
        if size:
            if not tensor.is_contiguous():  # only a slice is copied, whose gaps hold other values
                tensor = tensor.detach().permute(sorted(range(tensor.ndim), key=tensor.stride, reverse=True))
                tensor = tensor.contiguous()
            views.append(tensor.detach().as_strided(counts[-1:], (stride,)))
    if len({(view.device, view.dtype) for view in views}) > 1:
        flat = [value for view in views for value in view.tolist()]
    else:
        flat = torch.cat(views).tolist() if views else []
    found, start = [], 0
    for size in counts:
        found.append(flat[start : start + size])
        start += size
    return found
