import threading
import time

import pytest
import torch

import seqprob as sp
from seqprob.runtime import ranks


def part(sender, receiver):
    """Of differing lengths, one of them none, and of a type that Gloo does not carry."""
    return torch.full(((sender + 2 * receiver) % 3, 2), 10 * sender + receiver, dtype=torch.int16)


def collectives():
    with sp.distributed():
        rank, size = ranks.rank(), ranks.world_size()
        own = torch.tensor([rank + 1, 2**40])
        in_thread = []
        thread = threading.Thread(target=lambda: in_thread.append(ranks.world_size()))
        thread.start()
        thread.join()
        with ranks.alone():
            lonely = ranks.rank(), ranks.gather("a"), list(ranks.share("abc"))
        with sp.distributed():
            ranks.barrier()
        found = {
            "sum": ranks.add_up(own).tolist(),
            "own": own.tolist(),
            "first": ranks.from_first(torch.tensor(rank + 0.5)).item(),
            "gathered": ranks.gather(str(rank)),
            "received": [p.tolist() for p in ranks.exchange([part(rank, r) for r in range(size)])],
            "nothing": [len(p) for p in ranks.exchange([torch.empty(0)] * size)],
            "share": list(ranks.share(range(7))),
            "mapped": [
                list(ranks.map_in_order(lambda i: (i, ranks.gather(rank)), range(count)))
                for count in (0, 1, 6, 7)
            ],
            "apart": (lonely, in_thread),
        }
    return found | {"outside": (ranks.rank(), ranks.world_size())}


def expected(rank, size):
    return {
        "sum": [size * (size + 1) // 2, size * 2**40],
        "own": [rank + 1, 2**40],
        "first": 0.5,
        "gathered": list("012"[:size]),
        "received": [part(r, rank).tolist() for r in range(size)],
        "nothing": [0] * size,
        "share": list(range(rank, 7, size)),
        "mapped": [[(i, [i % size]) for i in range(n * (rank == 0))] for n in (0, 1, 6, 7)],
        "apart": ((0, ["a"], list("abc")), [1]),
        "outside": (0, 1),
    }


def test_one_process_is_the_only_rank():
    assert collectives() == expected(0, 1)


def test_collectives(group):
    assert group.run(collectives) == [expected(rank, group.size) for rank in range(group.size)]


def fail_on_the_last(error, others):
    cleaned = False
    try:
        with sp.distributed():
            ranks.barrier()
            if ranks.rank() == ranks.world_size() - 1:
                raise error
            try:
                if others == "working":
                    time.sleep(600)
                if others == "waiting":
                    ranks.add_up(torch.ones(3))
            finally:
                time.sleep(0.4)  # long enough to be told again
                cleaned = True
    except Exception as raised:
        return type(raised).__name__, str(raised), cleaned


@pytest.mark.parametrize("others", ["working", "waiting"])
def test_a_mistake_on_one_rank_is_raised_on_all(three, others):
    error = FileNotFoundError(2, "No such file", "a.txt")
    told = "FileNotFoundError", str(error)
    assert three.run(fail_on_the_last, error, others) == [(*told, True)] * 2 + [(*told, False)]


def test_a_fault_on_one_rank_is_named_on_the_others(two):
    first, last = two.run(fail_on_the_last, KeyError("x"), "done")
    assert first[:2] == ("RankLostError", "rank 1 failed with KeyError: 'x'")
    assert last[0] == "KeyError"


def map_other_items():
    with (
        pytest.raises(ValueError, match="ranks 0 and 1 do not see the same input"),
        sp.distributed(),
    ):
        list(ranks.map_in_order(str, range(4 + ranks.rank())))


def test_ranks_with_different_inputs_are_refused(two):
    two.run(map_other_items)
