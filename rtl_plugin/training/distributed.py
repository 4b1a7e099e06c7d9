"""The rank, device and process group of a process under torchrun, and the start method of its loader workers."""

import multiprocessing
import os
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

import torch
import torch.distributed as dist

# The other ranks block while rank 0 evaluates, and NCCL's default timeout is 10 minutes. A long timeout is safe,
# because torchrun terminates all ranks when one of them exits.
PROCESS_GROUP_TIMEOUT = timedelta(days=2)


def get_rank() -> int:
    """Return the rank of this process, which is 0 without a process group."""
    return dist.get_rank() if dist.is_initialized() else 0


def get_world_size() -> int:
    """Return the number of training processes."""
    return dist.get_world_size() if dist.is_initialized() else 1


def is_main_process() -> bool:
    """Return whether this is the process that evaluates, logs and writes files."""
    return get_rank() == 0


def select_device(use_gpu: bool) -> torch.device:
    """Return the GPU of this process if `use_gpu` is set and CUDA is available, and otherwise the CPU."""
    if use_gpu and torch.cuda.is_available():
        return torch.device("cuda", int(os.environ.get("LOCAL_RANK", torch.cuda.current_device())))
    return torch.device("cpu")


@contextmanager
def use_forked_workers() -> Iterator[None]:
    """Replace the `forkserver` start method, which is the default on Linux, with `fork` inside the block.

    Workers of a fork server import PyTorch again at each evaluation, and cannot import the classes of a user's script.
    """
    start_method = multiprocessing.get_start_method()
    multiprocessing.set_start_method("fork" if start_method == "forkserver" else start_method, force=True)
    try:
        yield
    finally:
        multiprocessing.set_start_method(start_method, force=True)


@contextmanager
def join_process_group(device: torch.device) -> Iterator[None]:
    """Initialize the process group for `device` inside the block, if torchrun started this process."""
    if not dist.is_available() or not dist.is_torchelastic_launched() or dist.is_initialized():
        yield
        return
    if device.type == "cuda":
        torch.cuda.set_device(device)
    dist.init_process_group("nccl" if device.type == "cuda" else "gloo", timeout=PROCESS_GROUP_TIMEOUT)
    try:
        yield
    finally:
        dist.destroy_process_group()
