"""A user's own model, written against the smallest part of the interface."""

import torch

import seqprob as sp
from tests.models.contract import LanguageModelContract


class Bigram(sp.BaseLM):
    def __init__(self, alpha=0.01, vocabulary=None, tokenizer=None):
        super().__init__(vocabulary, tokenizer)
        self.alpha = alpha
        self.tables = sp.Tables()

    def _fit(self, train, valid):
        size, bos, eos = len(self.vocabulary), self.vocabulary.bos_id, self.vocabulary.eos_id
        stream = train.stream(bos, eos).long()
        counts = (stream[:-1] * size + stream[1:]).bincount(minlength=size**2) + self.alpha
        counts = counts.view(size, size).index_fill(1, stream[0], 0)
        self.tables.set(log_probs=counts.log().log_softmax(1))

    def _check(self):
        if self.tables.log_probs.shape != (len(self.vocabulary),) * 2:
            raise ValueError("the table does not fit the vocabulary")

    def start(self, batch_size, bos=True):
        word = self.vocabulary.bos_id if bos else self.vocabulary.unk_id
        return (torch.full((batch_size,), word, device=self.device),)

    def step(self, state, ids):
        return (ids,)

    def predict(self, state):
        return self.tables.log_probs[state[0]]


class TestUsersModel(LanguageModelContract):
    def make(self, **kwargs):
        return Bigram(**kwargs)
