"""The trie's primitives in plain torch, for any device. The kernels take the same arguments."""

import torch
from torch import Tensor
from torch.nn import functional as F

from seqprob.ops.segments import owners, ranges, with_markers
from seqprob.ops.trie import query
from seqprob.ops.trie.blocks import WIDTH, Blocks
from seqprob.ops.trie.tables import UNSEEN, BackoffTables, Trie

_TRIES_AT_ONCE = 16


def unique_pairs(
    parents: Tensor, words: Tensor, parent_count: int
) -> tuple[Tensor, Tensor, Tensor]:
    """Sort the distinct (parent, word) pairs.

    Returns their words, how many each parent has, and each given pair's place among them.
    """
    keys, places = torch.unique(parents.long() << 31 | words, return_inverse=True)
    fanouts = torch.bincount(keys >> 31, minlength=parent_count)
    return (keys & (2**31 - 1)).int(), fanouts.int(), places.int()


def count_levels(
    stream: Tensor, unigrams: Tensor, order: int, eos: int
) -> tuple[list[Tensor], list[Tensor], list[Tensor]]:
    """For orders 2 and up: the last words, the counts, and the fan-outs of the order below."""
    words, counts, fanouts, parent_count = [], [], [], len(unigrams)
    ends, rows = torch.arange(len(stream), device=stream.device), stream
    for _ in range(order - 1):
        goes_on = stream[ends] != eos
        ends = ends[goes_on] + 1
        level, fanout, rows = unique_pairs(rows[goes_on], stream[ends], parent_count)
        words.append(level)
        counts.append(torch.bincount(rows, minlength=len(level)).int())
        fanouts.append(fanout)
        parent_count = len(level)
    return words, counts, fanouts


def find(trie: Trie, contexts: Tensor, words: Tensor) -> Tensor:
    at = contexts.clamp(min=0)
    low = trie.first[at]
    span = (trie.first[at + 1] - low).where(contexts >= 0, 0)
    low, listed = low.clamp(max=len(trie) - 1), span > 0
    # A fixed number of steps, so that the device is never asked whether it is done.
    for _ in range(len(trie).bit_length()):
        half = span >> 1
        low = low + half * (trie.words[low + half] <= words)
        span = span - half
    return low.where(listed & (trie.words[low] == words), contexts.clamp(max=UNSEEN))


def score(
    tables: BackoffTables, ids: Tensor, offsets: Tensor, bos: int, eos: int
) -> tuple[Tensor, Tensor]:
    words, opens = events_and_openings(ids, offsets, eos)
    log_probs, orders = tables.log_probs.at(1, words), torch.ones_like(words, dtype=torch.uint8)
    contexts, penalties = words.roll(1).masked_fill(opens, bos), torch.zeros_like(log_probs)
    for order in tables.orders()[1:]:
        rows = find(tables.trie, contexts, words)
        backoffs = tables.backoffs.at(order - 1, contexts.clamp(min=0)).where(contexts >= 0, 0)
        log_probs = tables.log_probs.at(order, rows).where(rows >= 0, log_probs)
        penalties = (penalties + backoffs).masked_fill(rows >= 0, 0)
        orders = orders.masked_fill(rows >= 0, order)
        contexts = rows.roll(1).masked_fill(opens, UNSEEN)
    return log_probs + penalties, orders  # added in the CPU kernel's order, for the same bits


def events_and_openings(ids: Tensor, offsets: Tensor, eos: int) -> tuple[Tensor, Tensor]:
    """The word that each event predicts, and whether the event is its sentence's first."""
    words = with_markers(ids, offsets, None, eos)
    firsts = offsets[:-1] + torch.arange(len(offsets) - 1, device=ids.device)
    return words, torch.zeros_like(words, dtype=torch.bool).index_fill_(0, firsts, True)


def write_successors(
    tables: BackoffTables, order: int, contexts: Tensor, shifts: Tensor, out: Tensor
) -> None:
    """Set `out[b, w]` to `shifts[b]` + the log-probability of each listed w after `contexts[b]`."""
    at = contexts.clamp(min=0)
    low = tables.trie.first[at].long()
    fanouts = (tables.trie.first[at + 1] - low).where(contexts >= 0, 0)
    rows, batch = ranges(low, fanouts), owners(fanouts)
    out[batch, tables.trie.words[rows]] = tables.log_probs.at(order, rows) + shifts[batch]


def log_probs_at(
    tables: BackoffTables, histories: Tensor, shifts: Tensor, rows: Tensor, words: Tensor
) -> Tensor:
    histories, shifts = histories[rows], shifts[rows]
    out = tables.log_probs.at(1, words) + shifts[:, 0]
    for order, contexts in enumerate(histories.T, 2):
        found = query.find(tables.trie, contexts, words)
        listed = tables.log_probs.at(order, found.clamp(min=0))
        out = (listed + shifts[:, order - 1]).where(found >= 0, out)
    return out


def sample(
    blocks: Blocks, histories: Tensor, shifts: Tensor, tries: int, generator: torch.Generator | None
) -> Tensor:
    """See `next_words.sample_next`. It waits for the device once for each round of tries."""
    trie, masses, device = blocks.tables.trie, blocks.masses, histories.device
    begin, end = (trie.first[histories.clamp(min=0) + side] * (histories >= 0) for side in (0, 1))
    spans = torch.stack([F.pad(begin, (1, 0)), F.pad(end, (1, 0), value=trie.size)], 2).long()
    bounds = F.pad(_running_masses(blocks, spans // WIDTH), (1, 0))
    low, high = bounds.gather(3, spans[..., None] % WIDTH)[..., 0].unbind(2)
    # Summing the part in whole blocks apart keeps the digits of a context inside one block.
    opening, closing = masses[spans // WIDTH].unbind(2)
    listed = (closing - opening) + (high - low)
    sums = (listed * shifts.double().exp()).cumsum(1)
    out, todo = torch.full_like(spans[:, 0, 0], -1), torch.arange(len(spans), device=device)
    for _ in range(0, tries, _TRIES_AT_ONCE):
        shape = 2, len(todo), _TRIES_AT_ONCE
        u, v = torch.rand(shape, dtype=torch.float64, device=device, generator=generator)
        levels = torch.searchsorted(sums[todo], u * sums[todo, -1:], right=True)
        at = todo[:, None], levels.clamp(max=trie.order - 1)
        mass = opening[at] + low[at] + v * listed[at]
        block = torch.searchsorted(masses, mass, right=True) - 1
        inside = (_running_masses(blocks, block) <= (mass - masses[block])[..., None]).sum(2)
        rows = block * WIDTH + inside
        accepted = (levels < trie.order) & (inside < WIDTH)
        accepted &= (rows >= spans[..., 0][at]) & (rows < spans[..., 1][at])
        words = trie.words[rows.clamp(max=len(trie) - 1)]
        for level, contexts in enumerate(histories[todo].T, 1):
            found = query.find(trie, contexts.repeat_interleave(_TRIES_AT_ONCE), words.flatten())
            accepted &= (found.view_as(words) < 0) | (levels >= level)
        done, earliest = accepted.max(1, keepdim=True)
        out[todo] = words.gather(1, earliest).where(done, -1)[:, 0].long()
        if not len(todo := todo[~done[:, 0]]):
            break
    return out


def _running_masses(blocks: Blocks, numbers: Tensor) -> Tensor:
    """`[..., WIDTH]`: the running sum of the probabilities inside each of these blocks."""
    trie, (data, codebook), _ = blocks.tables
    rows = numbers[..., None] * WIDTH + torch.arange(WIDTH, device=numbers.device)
    values = data[rows.clamp(max=len(trie) - 1)]
    if codebook is not None:
        levels = torch.bucketize(rows, rows.new_tensor(trie.starts[1:-1]), right=True)
        values = codebook[levels, values.long()]
    return (values.exp() * (rows < len(trie))).cumsum(-1, dtype=torch.float64)
