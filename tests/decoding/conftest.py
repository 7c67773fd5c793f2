import pytest

from tests.decoding.models import KINDS, SUBWORD_KINDS, fitted


@pytest.fixture(params=KINDS)
def any_model(request, device):
    return fitted(request.param, device)


@pytest.fixture(params=["words", "characters", *SUBWORD_KINDS])
def good_model(request, device):
    """One that has learned the text by heart."""
    return fitted(request.param, device)
