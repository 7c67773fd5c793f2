"""Random generators for a call that takes `seed=`."""

import torch

from seqprob.runtime.checks import check_seed


def seeded_generator(seed: int | None, device: torch.device) -> torch.Generator | None:
    """None, which stands for torch's global generator, if there is no seed."""
    if seed is None:
        return None
    check_seed(seed)
    return torch.Generator(device).manual_seed(int(seed))
