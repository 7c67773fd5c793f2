import seqprob as sp
from tests.models.contract import LanguageModelContract


class TestModifiedKneserNey(LanguageModelContract):
    def make(self, **kwargs):
        return sp.NGramLM(order=4, **kwargs)


class TestKatzWithCutoffs(LanguageModelContract):
    def make(self, **kwargs):
        return sp.NGramLM(order=3, smoothing="katz", cutoffs=[0, 1], **kwargs)


class TestTuned(LanguageModelContract):
    def make(self, **kwargs):
        return sp.NGramLM(order=2, smoothing=sp.smoothers.PitmanYor(growth=0.5), **kwargs)
