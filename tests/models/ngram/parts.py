"""Making small texts take the path of large ones."""

from contextlib import contextmanager
from unittest import mock

import pytest
import torch

from seqprob.models.ngram.partitioned.plan import Plan, Sizes


@contextmanager
def small_parts(run=1500, part=400, page=700, block=2000):
    with (
        mock.patch.object(Plan, "tokens_in_memory", return_value=0),
        mock.patch.object(Plan, "block_size", return_value=block),
        mock.patch.object(Plan, "sizes", return_value=Sizes(run, part, page, runs_at_once=2)),
    ):
        yield


def assert_same_model(found, expected, tolerance=1e-6):
    assert found.vocabulary == expected.vocabulary
    levels = zip(found.details["parameters"], expected.details["parameters"], strict=True)
    for own, other in levels:
        assert own == {name: pytest.approx(value, tolerance) for name, value in other.items()}
    for name in ("words", "first", "log_probs", "backoffs"):
        own, other = (getattr(lm.tables, name) for lm in (found, expected))
        torch.testing.assert_close(own, other, rtol=0, atol=tolerance * own.is_floating_point())
