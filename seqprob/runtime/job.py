"""The process groups behind `ranks`: Gloo for CPU tensors and objects, NCCL for GPU tensors."""

import atexit
import os
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from seqprob.runtime.devices import local_gpu, one_gpu_each
from seqprob.runtime.lifeline import Lifeline

# A rank may wait long for one that works alone. Noticing a dead one is the lifeline's task.
_LONGEST_WAIT = timedelta(days=14)

_joined_here = False


def join(launched: bool, use_gpus: bool) -> bool:
    """Join the launcher's group, unless there is a default one. Are there several ranks?"""
    global _joined_here
    if not dist.is_available():
        return False
    if launched and not dist.is_initialized():
        backend = "gloo"
        if use_gpus and torch.cuda.is_available():
            torch.cuda.set_device(local_gpu())
            if one_gpu_each() and dist.is_nccl_available():
                backend = "cpu:gloo,cuda:nccl"
        store, rank, size = next(dist.rendezvous("env://"))
        # torchrun's store outlives a restart, and holds the addresses of the dead ranks.
        # Only on one machine are the ranks sure to count their restarts alike.
        if os.environ.get("LOCAL_WORLD_SIZE") == str(size):
            attempt = os.environ.get("TORCHELASTIC_RESTART_COUNT", "0")
            store = dist.PrefixStore(f"seqprob/{attempt}", store)
        dist.init_process_group(backend, store=store, rank=rank, world_size=size)
        atexit.register(_leave)
        _joined_here = True
    return dist.is_initialized() and dist.get_world_size() > 1


def _leave() -> None:
    if dist.is_initialized():
        dist.destroy_process_group()


class Job:
    """The collectives of one `distributed()` block, on a group that nothing else uses."""

    def __init__(self) -> None:
        self.rank, self.size = dist.get_rank(), dist.get_world_size()
        self._has_nccl = "nccl" in dist.get_backend()
        self._group: Any = dist.new_group(backend="gloo", timeout=_LONGEST_WAIT)

    def close(self) -> None:
        """Ranks that still wait for this one get an error."""
        dist.destroy_process_group(self._group)
        del self._group

    def _route(self, tensor: Tensor) -> tuple[Any, torch.device]:
        """The group that carries a tensor, and the device on which it travels."""
        if tensor.is_cuda and self._has_nccl:
            self.barrier()  # NCCL would wait for a failed rank without an error
            return dist.group.WORLD, tensor.device
        return self._group, torch.device("cpu")

    def barrier(self) -> None:
        dist.barrier(self._group)

    def add_up(self, tensor: Tensor) -> Tensor:
        group, device = self._route(tensor)
        total = tensor.detach().to(device, copy=True, memory_format=torch.contiguous_format)
        dist.all_reduce(total, group=group)
        return total.to(tensor.device)

    def from_first(self, tensor: Tensor) -> Tensor:
        group, device = self._route(tensor)
        copy = tensor.detach().to(device, copy=True, memory_format=torch.contiguous_format)
        dist.broadcast(_bytes(copy), 0, group)
        return copy.to(tensor.device)

    def gather(self, item: Any) -> list[Any]:
        items = [None] * self.size
        dist.all_gather_object(items, item, self._group)
        return items

    def gather_on_first(self, item: Any) -> list[Any]:
        items = [None] * self.size if self.rank == 0 else None
        dist.gather_object(item, items, 0, self._group)
        return items or []

    def exchange(self, parts: Sequence[Tensor]) -> list[Tensor]:
        rows_out = [len(part) for part in parts]
        counts = torch.empty(self.size, dtype=torch.int64)
        dist.all_to_all_single(counts, torch.tensor(rows_out), group=self._group)
        rows_in = counts.tolist()
        group, device = self._route(parts[0])
        sent = torch.cat(list(parts)).detach().to(device).contiguous()
        received = sent.new_empty(sum(rows_in), *sent.shape[1:])
        width = sent.shape[1:].numel() * sent.element_size()
        sizes_in, sizes_out = ([width * count for count in rows] for rows in (rows_in, rows_out))
        dist.all_to_all_single(_bytes(received), _bytes(sent), sizes_in, sizes_out, group)
        return list(received.to(parts[0].device).split(rows_in))


def _bytes(tensor: Tensor) -> Tensor:
    """A contiguous tensor's memory. The back ends carry only some types."""
    return tensor.as_strided((tensor.numel(),), (1,)).view(torch.uint8)


@contextmanager
def working_together() -> Iterator[Job]:
    """A block that the ranks leave together, all with the same error if one fails."""
    job, own = None, None
    with Lifeline(may_exit=_joined_here) as lifeline:
        try:
            with lifeline.stoppable():
                job = Job()
                yield job
        except BaseException as error:
            own = error
        failure = lifeline.finish(own)
        if own is not None and own is not failure:
            traceback.clear_frames(own.__traceback__)  # they may keep the group open
        if job is not None:
            job.close()
    if failure is not None:
        atexit.unregister(_leave)  # which may wait for the failed rank
        raise failure
    if own is not None:  # an exit with status 0
        raise own
