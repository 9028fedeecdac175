"""What a failure has to do with GPUs: the machine lacks one, or the fake ones could not do something."""

import re
from collections.abc import Iterator
from itertools import takewhile

from ..inrank.ddp_inrank import NOT_FAKED
from .blame import chain_of
from .model import Cause, Error, Outcome
from .stacks import users_frame

ADVICE = (
    "If this machine has too few GPUs, give the job some that compute on the CPU: "
    "`ddp-repro run --fake-gpus N`, or fake_gpus=N in pytest."
)
LIMITS = "This ran on fake GPUs, which say nothing of speed, memory or a kernel's numerics."

_STRAIGHT_TO_CUDA = "a call that goes straight to CUDA"
_REAL_CUDA = (
    r"no NVIDIA driver|NVIDIA driver on your system is too old|CUDA driver version is insufficient"
    r"|not compiled with CUDA|not linked with support for cuda|Cannot initialize CUDA without"
    r"|no CUDA-capable device|libcuda\.so|from the 'CUDA' backend|'torch\._C' has no attribute '_cuda"
    r"|Cannot access accelerator device|NVML Shared Library Not Found|'ProcessGroupNCCL'"
)
_WANTS_A_GPU = re.compile(
    rf"{_REAL_CUDA}|No supported gpu backend|CUDAAccelerator\W* can not run|You requested gpu"
    r"|No CUDA GPUs are available|no GPUs found|have NCCL built in|invalid device ordinal"
    r"|deserialize object on (a )?CUDA device|support bf16/gpu"
    r"|(?i:(requires?|needs?) (at least )?(an? |\d+ )?(GPU|CUDA))"
    r"|(?i:(GPUs?|CUDA) (is |are )?(required|not avail))"
)
_REFUSED = re.compile(rf"{NOT_FAKED} (.+)")
_NO_TOOLKIT = re.compile(r"CUDA_HOME (environment variable is not set|does not exist)")
_FAILED_COMMAND = ("FileNotFoundError", "CalledProcessError")
_NATIVE_CHECK = re.compile(
    r"must be (a |on )?(CUDA|GPU)( tensor| device)?\.?$|Expected \S*is_cuda\(\) to be true"
    r"|Not (implemented|compiled) (on|for) (the )?CPU",
    re.MULTILINE,
)
_KERNEL_PACKAGES = re.compile(
    r"-packages/(?:(triton|flash_attn|xformers|bitsandbytes|apex|transformer_engine|cupy|pycuda|pynvml)/"
    r"|(deepspeed)/ops/|(numba)/cuda/)"
)


def wants_a_gpu(outcome: Outcome) -> bool:
    return not outcome.fake_gpus and any(_WANTS_A_GPU.search(error.message) for error in _errors(outcome))


def not_faked(outcome: Outcome) -> str | None:
    """One sentence, if the job ended on something that only a real GPU can do."""
    if not (outcome.fake_gpus and outcome.cause):
        return None
    what = next(filter(None, map(_beyond_fakes, _errors(outcome))), None) or _in_last_words(outcome)
    frame = users_frame(outcome.cause.stack)
    where = f" ({frame.file}:{frame.line})" if frame and not frame.is_installed else ""
    return what and f"{NOT_FAKED} {what}{where}, so this run says nothing about the job"


def _beyond_fakes(error: Error | Cause) -> str | None:
    if refusal := _REFUSED.search(error.message):
        return refusal[1]
    for frame in takewhile(lambda each: each.is_installed, reversed(error.stack)):
        if package := _KERNEL_PACKAGES.search(frame.file):
            return f"the GPU code of {next(filter(None, package.groups()))}"
    if _NO_TOOLKIT.search(error.message) or (
        error.type == "RuntimeError" and _NATIVE_CHECK.search(error.message)
    ):
        return "a custom CUDA kernel"
    if error.type in _FAILED_COMMAND and "nvidia-smi" in error.message:
        return "nvidia-smi"
    return _STRAIGHT_TO_CUDA if re.search(_REAL_CUDA, error.message) else None


def _in_last_words(outcome: Outcome) -> str | None:
    """A process that exits or aborts by itself leaves its error only in its output."""
    for process in (*outcome.ranks, *outcome.launchers):
        if process.error and not process.echo and process.error.type in ("SystemExit", "SIGABRT"):
            if refusal := _REFUSED.search(process.output.rstrip().rpartition("\n")[2]):
                return refusal[1]
            if re.search(rf"what\(\): .*({_REAL_CUDA})", process.output):
                return _STRAIGHT_TO_CUDA
    return None


def _errors(outcome: Outcome) -> Iterator[Error | Cause]:
    """The cause, and the exceptions that led to it."""
    if outcome.cause:
        yield outcome.cause
        for process in (*outcome.ranks, *outcome.launchers):
            error = process.error or process.held_up
            if error and error.message == outcome.cause.message:
                yield from chain_of(error.after)
