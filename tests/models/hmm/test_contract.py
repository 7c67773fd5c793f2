import seqprob as sp
from tests.models.contract import LanguageModelContract


class TestHMM(LanguageModelContract):
    def make(self, **kwargs):
        return sp.HMM(states=10, iterations=30, **kwargs)
