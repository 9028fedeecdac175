"""Puts every rank on the first GPU, where a job asks for that."""

import os
from typing import Any

from .. import FABRIC_PACKAGES, LIGHTNING_PACKAGES
from ..observing.imports import when_imported


def install() -> None:
    _pose_as_a_host()
    os.register_at_fork(after_in_child=_pose_as_a_host)
    for package in FABRIC_PACKAGES:
        when_imported(f"{package}.utilities.device_parser", _accept_any_index)
    for package in LIGHTNING_PACKAGES:
        when_imported(f"{package}.accelerators.cuda", _choose_the_first)


def _pose_as_a_host() -> None:
    """nccl refuses two ranks on one GPU of one host. Between hosts it is kept to sockets, on loopback."""
    os.environ.update(NCCL_HOSTID=f"ddp-repro-{os.getpid()}", NCCL_NET="Socket")


def _accept_any_index(parser: Any) -> None:
    parser._sanitize_gpu_ids = lambda gpus, **kinds: gpus


def _choose_the_first(cuda: Any) -> None:
    choose = cuda.CUDAAccelerator.get_parallel_devices
    cuda.CUDAAccelerator.get_parallel_devices = staticmethod(lambda devices: choose([0] * len(devices)))
