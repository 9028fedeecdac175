"""Marks gradients, which autograd makes natively, wherever Python gets to see them."""

from __future__ import annotations

import inspect
from typing import Any

import torch

from ...observing.imports import when_imported
from . import mode, places
from .patching import Function, around, wrap
from .places import CPU, Place, Tensor, first_gpu, mark, place_of, tensors_in


def _run(engine: Function, tensors: Any, *args: Any, **kwargs: Any) -> Any:
    """Most gradients are where the loss is."""
    place = first_gpu(map(place_of, tensors_in([tensors])))
    before = places.guessed_for_gradients
    places.guessed_for_gradients = CPU if place is CPU else places.gpu(place.index, True)
    try:
        return engine(tensors, *args, **kwargs)
    finally:
        places.guessed_for_gradients = before


def _grad(original: Function, outputs: Any, inputs: Any, *args: Any, **kwargs: Any) -> Any:
    if not isinstance(inputs, (Tensor, dict)) and hasattr(inputs, "__next__"):
        inputs = tuple(inputs)
    gradients = _run(original, outputs, inputs, *args, **kwargs)
    if isinstance(gradients, dict):
        _mark_like([gradients[name] for name in inputs], list(inputs.values()))
    else:
        _mark_like(gradients, [inputs] if isinstance(inputs, Tensor) else inputs)
    return gradients


def _mark_like(gradients: Any, tensors: Any) -> None:
    for gradient, tensor in zip(gradients, tensors):
        if isinstance(tensor, Tensor):
            mark(gradient, place_of(tensor))


def _register_hook(original: Function, tensor: Any, hook: Function) -> Any:
    place = place_of(tensor)
    return original(tensor, around(hook, lambda call, gradient: call(mark(gradient, place))))


def _apply(original: Function, *args: Any, **kwargs: Any) -> Any:
    """A custom function's gradients will be where its outputs are."""
    outputs = original(*args, **kwargs)
    with torch._C.DisableTorchFunction():
        for output in tensors_in([outputs]):
            if isinstance(node := output.grad_fn, torch.autograd.function.BackwardCFunction):
                vars(node).setdefault("_places", {})[output.output_nr] = place_of(output)
    return outputs


def _apply_backward(original: Function, node: Any, *gradients: Any) -> Any:
    known: dict[int, Place] = vars(node).get("_places", {})
    for position, gradient in enumerate(gradients):
        if position in known:
            mark(gradient, known[position])
    return original(node, *gradients)


def _compare_without_places(checkpoint: Any) -> None:
    """It looks at what autograd saves first inside native calls, where every tensor is on the CPU."""
    checks = checkpoint._allowed_determinism_checks_to_fns
    checks["default"] = around(checks["default"], mode.call_without)


def install() -> None:
    wrap(torch.autograd, "backward", _run)
    wrap(torch.autograd, "grad", _grad)
    when_imported("torch.utils.checkpoint", _compare_without_places)
    wrap(Tensor, "register_hook", _register_hook)
    wrap(torch.autograd.function.BackwardCFunction, "apply", _apply_backward)
    apply = inspect.getattr_static(torch.autograd.Function, "apply")

    def apply_of(cls: type, *args: Any, **kwargs: Any) -> Any:
        return apply.__get__(None, cls)(*args, **kwargs)

    torch.autograd.Function.apply = classmethod(around(apply_of, _apply))
