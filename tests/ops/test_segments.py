import pytest
import torch

from seqprob.ops.segments import best_first_by_group, places_within, with_markers


def test_places_start_again_in_each_sequence():
    assert places_within(torch.tensor([2, 0, 3])).tolist() == [0, 1, 0, 1, 2]


def test_groups_are_ordered_best_first_and_ties_stay():
    scores, groups = torch.randint(4, (50,)).float(), torch.randint(3, (50,))
    expected = sorted(range(50), key=lambda i: (groups[i].item(), -scores[i].item()))
    assert best_first_by_group(scores, groups).tolist() == expected


@pytest.mark.parametrize("dtype", [torch.int32, torch.int64])
def test_markers_surround_ids_of_either_width(dtype, device):
    ids, offsets = torch.tensor([5, 6, 7], dtype=dtype), torch.tensor([0, 2, 2, 3])
    marked = with_markers(ids.to(device), offsets.to(device), 1, 2)
    assert marked.tolist() == [1, 5, 6, 2, 1, 2, 1, 7, 2]
