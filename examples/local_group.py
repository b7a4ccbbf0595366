"""Runs a function as the ranks of a `torch.distributed` group on this machine, as `torchrun` does on several."""

import os
import socket
import tempfile
from collections.abc import Callable
from datetime import timedelta
from pathlib import Path
from typing import Any

import torch


def run(function: Callable[..., None], world_size: int, *args: Any) -> None:
    """Raises what any rank raises. The ranks meet through a file, and talk over the loopback interface."""
    with tempfile.TemporaryDirectory() as folder:
        store = Path(folder, "store").as_uri()
        torch.multiprocessing.spawn(_join, (world_size, store, function, args), world_size)


def _join(rank: int, world_size: int, store: str, function: Callable[..., None], args: tuple[Any, ...]) -> None:
    os.environ["GLOO_SOCKET_IFNAME"] = next(name for _, name in socket.if_nameindex() if name in ("lo", "lo0"))
    torch.set_num_threads(1)
    torch.distributed.init_process_group("gloo", store, timedelta(minutes=5), world_size, rank)
    function(*args)
    torch.distributed.barrier()
    torch.distributed.destroy_process_group()
