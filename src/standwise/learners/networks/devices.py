"""Where PyTorch computes: on the calling thread, or on a GPU that callers take turns with."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from threading import Lock
from typing import Any

import torch

from standwise.errors import StandwiseError, listed

_gpu = Lock()


def find_device(name: str) -> torch.device:
    """`auto` is CUDA or Apple's MPS where present, and otherwise the CPU."""
    if name == "cpu":
        return torch.device(name)
    cards = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    present = ["cuda", *cards] if cards and torch.cuda.is_available() else []
    present += ["mps", "cpu"] if torch.backends.mps.is_available() else ["cpu"]
    if name != "auto" and name not in present:
        raise StandwiseError(
            f"PyTorch finds no device '{name}' here. The choices are {listed(['auto', *present])}."
        )
    return torch.device(present[0] if name == "auto" else name)


@contextmanager
def working_on(device: torch.device, threads: int = 1) -> Iterator[None]:
    """Workers are threads already, so PyTorch adds none, and only one at a time fills a GPU."""
    before = torch.get_num_threads()
    if before != threads:
        torch.set_num_threads(threads)
    try:
        with nullcontext() if device.type == "cpu" else _gpu:
            yield
    finally:
        if before != threads:
            torch.set_num_threads(before)


def mixed_precision(device: torch.device) -> AbstractContextManager[Any]:
    """bfloat16, where the hardware has it. With float32's range, it needs no scaling of losses."""
    if device.type == "cuda":
        is_native = torch.cuda.get_device_capability(device) >= (8, 0)
    else:
        # Older releases cannot tell.
        abilities: dict[str, Any] = getattr(torch.cpu, "get_capabilities", dict)()
        is_native = device.type == "cpu" and abilities.get("avx512_bf16", False)
    return torch.autocast(device.type, torch.bfloat16) if is_native else nullcontext()
