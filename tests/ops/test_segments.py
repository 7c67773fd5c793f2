import torch

from seqprob.ops.segments import best_first_by_group, places_within


def test_places_start_again_in_each_sequence():
    assert places_within(torch.tensor([2, 0, 3])).tolist() == [0, 1, 0, 1, 2]


def test_groups_are_ordered_best_first_and_ties_stay():
    scores, groups = torch.randint(4, (50,)).float(), torch.randint(3, (50,))
    expected = sorted(range(50), key=lambda i: (groups[i].item(), -scores[i].item()))
    assert best_first_by_group(scores, groups).tolist() == expected
