import pytest
import torch

from seqprob import ops
from seqprob.ops.chain import dispatch
from tests.ops.chain.cases import close, random_chains

FUNCTIONS = [ops.viterbi, ops.log_partition, ops.marginals, ops.kbest, ops.sample, ops.entropy]
GOOD = {"emissions": torch.zeros(2, 4, 3), "transitions": torch.zeros(3, 3)}
BAD = [
    ("emissions", torch.zeros(4, 3)),
    ("emissions", torch.zeros(2, 4, 0)),
    ("emissions", torch.zeros(2, 4, 3, dtype=torch.long)),
    ("emissions", "text"),
    ("transitions", None),
    ("transitions", torch.zeros(3, 4)),
    ("transitions", torch.zeros(3, 3, 3)),
    ("transitions", torch.zeros(2, 4, 3, 3)),
    ("transitions", torch.zeros(3, 3, dtype=torch.complex64)),
    ("transitions", torch.zeros(3, 3, device="meta")),
    ("transitions", torch.eye(3).to_sparse()),
    ("initial", torch.zeros(4)),
    ("final", torch.zeros(3, 3)),
    ("lengths", torch.tensor([4, 5])),
    ("lengths", [4, -1]),
    ("lengths", torch.tensor([4])),
    ("lengths", torch.tensor([4.0, 2.0])),
    ("lengths", torch.ones(2, 4, dtype=torch.bool)),
]


@pytest.mark.parametrize(("name", "value"), BAD)
def test_a_bad_argument_is_named_before_any_kernel_runs(monkeypatch, name, value):
    monkeypatch.delattr(dispatch, "run")
    for function in FUNCTIONS:
        with pytest.raises(ValueError, match=f"^{name} "):
            function(**GOOD | {name: value})


@pytest.mark.parametrize("number", [0, -1, 2.0, True])
def test_counts_must_be_positive_whole_numbers(number):
    with pytest.raises(ValueError, match="k must"):
        ops.kbest(**GOOD, k=number)
    with pytest.raises(ValueError, match="num_samples must"):
        ops.sample(**GOOD, num_samples=number)


@pytest.mark.parametrize(
    "paths",
    [[[0, 1, 2, 3]] * 2, [[0, -100, 1, 1]] * 2, [[0, -1, 1, 1]] * 2, [[0]], [[0.0] * 4] * 2],
)
def test_paths_must_fit(paths):
    with pytest.raises(ValueError, match="paths must"):
        ops.path_score(**GOOD, paths=torch.tensor(paths))


def test_paths_may_hold_anything_past_the_length():
    emissions = torch.arange(24.0).view(2, 4, 3)
    paths = torch.tensor([[2, -100, -100, 99], [0, 1, 7, -1]])
    scores = ops.path_score(emissions, -torch.ones(3, 3), lengths=[1, 2], paths=paths)
    assert scores.tolist() == [2, 12 + 16 - 1]


def test_probabilities_for_transitions_get_a_warning(recwarn):
    transitions = torch.tensor([[0.7, 0.3], [0.2, 0.8]])
    ops.viterbi(torch.zeros(1, 3, 2), transitions.log())
    ops.viterbi(torch.zeros(1, 3, 2), transitions * 2)
    assert not recwarn
    with pytest.warns(UserWarning, match="log scores") as caught:
        ops.viterbi(torch.zeros(1, 3, 2), transitions)
    assert caught[0].filename == __file__


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision_is_computed_in_float32(dtype):
    emissions, transitions = (part.to(dtype) for part in random_chains(1, 300, 4)[:2])
    totals = ops.log_partition(emissions, transitions)
    assert totals.dtype == torch.float32
    assert totals == ops.log_partition(emissions.float(), transitions.float())


def test_arrays_lists_and_mixed_precision_are_taken():
    emissions, transitions, initial, final, lengths = arguments = random_chains(3, 4, 3)
    totals = ops.log_partition(
        emissions.numpy(), transitions.double(), initial.tolist(), final, lengths.int()
    )
    assert totals.dtype == torch.float64
    close(totals, ops.log_partition(*arguments))
