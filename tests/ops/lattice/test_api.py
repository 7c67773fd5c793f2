import math

import pytest
import torch
from torch.testing import assert_close

import seqprob as sp
from seqprob.ops.lattice import Candidates, Lattice, Transitions, incremental
from tests.models.hmm.test_given_tables import ARCS, START, TAGS, WORDS
from tests.ops.lattice.cases import on_device, random_case

ops = sp.ops.lattice


def bigram_case(arcs, words):
    """The last state opens the sentence, and closes it at no cost."""
    size = len(arcs)
    table = torch.nn.functional.pad(torch.tensor(arcs).log(), (0, 1))
    lattice = Lattice(
        Candidates.from_dense(torch.tensor(words).log()),
        *(torch.arange(len(words)).int(), torch.tensor([0, len(words)])),
        *(torch.tensor([size - 1]).int(), size - 1),
    )
    return lattice, Transitions.from_rows(table, torch.arange(size).expand(size, size))


def test_janet_will_back_the_bill(device):
    words = [[emitted.get(tag, 0) for tag in TAGS] for emitted in WORDS.values()]
    case = on_device(device, *bigram_case([*ARCS, START], words))
    paths, scores = ops.kbest(*case, k=2)
    spelled = [" ".join(TAGS[state] for state in path) for path in paths.tolist()]
    assert spelled == ["NNP MD VB DT NN", "NNP MD RB DT NN"]
    assert scores[0].tolist() == pytest.approx([-33.838867, -34.179638], abs=1e-5)
    assert float(ops.forward(*case).sum()) == pytest.approx(-33.301286, abs=1e-5)


def test_race_is_a_verb_after_to():
    arcs = [[0, 0.34, 0.021], [0, 0, 0], [0, 0, 0], [1, 0, 0]]  # TO, VB, NN, start
    case = bigram_case(arcs, [[1, 0, 0], [0, 0.00003, 0.00041]])
    assert ops.viterbi(*case).states.tolist() == [0, 1]
    share = 0.34 * 0.00003 / (0.34 * 0.00003 + 0.021 * 0.00041)
    assert ops.marginals(*case).scores.tolist() == pytest.approx([1, share, 1 - share])


def test_a_very_long_sentence_keeps_its_precision(device):
    lattice, transitions, cube = random_case(2, [100_000])
    lattice.candidates.scores.sub_(100)
    (states, score), marginals = (
        run(*on_device(device, lattice, transitions)) for run in (ops.viterbi, ops.marginals)
    )
    own, states = lattice.candidates.select(lattice.rows), states.cpu()
    whole = torch.cat([lattice.openings.repeat(2), states, torch.tensor([lattice.closing])])
    emitted = own.scores[own.states == states[own.owners()]].double().sum()
    assert_close(score.cpu()[0], emitted + cube[whole[:-2], whole[1:-1], whole[2:]].sum())
    sums = torch.bincount(marginals.owners().cpu(), marginals.scores.cpu())
    assert (sums - 1).abs().max() < 1e-4


def test_many_sentences_give_what_each_does_alone():
    lattice, transitions, _ = random_case(4, [7, 0, 13] * 1000)
    last = lattice._replace(
        rows=lattice.rows[-13:], offsets=torch.tensor([0, 13]), openings=lattice.openings[-1:]
    )
    assert_close(ops.forward(lattice, transitions)[-14:], ops.forward(last, transitions))
    assert_close(ops.viterbi(lattice, transitions)[0][-13:], ops.viterbi(last, transitions)[0])
    alone = ops.marginals(last, transitions).scores
    assert_close(ops.marginals(lattice, transitions).scores[-len(alone) :], alone)


def test_one_token_at_a_time_agrees_with_forward():
    lattice, transitions, cube = random_case(6, [4])
    frontier = incremental.start(lattice.openings, 3)
    for row, gain in zip(lattice.rows, ops.forward(lattice, transitions), strict=False):
        states, scores = lattice.candidates.padded(row[None], 3)
        ahead = incremental.next_states(frontier, transitions)
        assert ahead.shape == (1, len(cube))
        assert_close((ahead[0, states].log() + scores).logsumexp(1)[0], gain.float())
        frontier = incremental.advance(frontier, transitions, states, scores)


def test_arguments_that_a_kernel_could_not_index_are_refused():
    lattice, transitions, _ = random_case(0, [3, 2])
    lists = lattice.candidates
    for name, bad in [
        ("rows", lattice._replace(rows=lattice.rows + 8)),
        ("rows", lattice._replace(rows=lattice.rows.long())),
        ("offsets", lattice._replace(offsets=torch.tensor([0, 6, 5]))),
        ("openings", lattice._replace(openings=lattice.openings[:1])),
        ("closing", lattice._replace(closing=6)),
        ("states", lattice._replace(candidates=lists._replace(states=lists.states - 1))),
        ("NaN", lattice._replace(candidates=lists._replace(scores=lists.scores * math.nan))),
        ("offsets", lattice._replace(candidates=lists._replace(first=lists.first[:-1]))),
    ]:
        with pytest.raises(ValueError, match=name):
            ops.viterbi(bad, transitions)
    for name in ("starts", "slots", "columns", "contexts"):
        shifted = transitions._replace(**{name: getattr(transitions, name) + 1})
        with pytest.raises(ValueError, match="must be from 0"):
            ops.forward(lattice, shifted)
    with pytest.raises(ValueError, match="k must"):
        ops.kbest(lattice, transitions, 0)
