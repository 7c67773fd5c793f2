"""The default LSTM on PTB, beside a plain PyTorch loop with the same model and batches."""

from collections.abc import Iterator
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional as F

import seqprob as sp
from seqprob.data import Packed
from seqprob.training import LengthBatches

from .harness import Row, Setup, seconds

_WIDTH, _BATCH_TOKENS, _DROPOUT = 256, 768, 0.15
_UNIT = "us a token"


class PlainLSTM(nn.Module):
    def __init__(self, vocabulary: sp.Vocabulary) -> None:
        super().__init__()
        self.embedding = nn.Embedding(len(vocabulary), _WIDTH)
        nn.init.uniform_(self.embedding.weight, -0.1, 0.1)
        self.lstm = nn.LSTM(_WIDTH, _WIDTH, batch_first=True)
        self.direct = nn.Linear(2 * _WIDTH, _WIDTH)
        self.dropout = nn.Dropout(_DROPOUT)
        self.output = nn.Linear(_WIDTH, len(vocabulary))
        self.output.weight = self.embedding.weight
        self.bos_id, self.eos_id = vocabulary.bos_id, vocabulary.eos_id

    def forward(self, batch: Packed) -> Tensor:
        inputs = F.pad(batch.padded(0), (1, 0), value=self.bos_id)
        targets = Packed(batch.events(self.eos_id), batch.event_offsets).padded(-100)
        vectors = self.dropout(self.embedding(inputs))
        hidden, _ = self.lstm(vectors)
        features = hidden + F.gelu(self.direct(torch.cat([hidden, vectors], 2)))
        return F.cross_entropy(self.output(self.dropout(features)).flatten(0, 1), targets.flatten())


def rows(setup: Setup) -> Iterator[Row]:
    vocabulary = sp.Vocabulary.fit(setup.corpus("ptb", "train"))
    whole = vocabulary.encode_corpus(setup.corpus("ptb", "train")).to(setup.device)
    # Whole batches, so that there is as little padding as in a full epoch.
    text = whole.select(torch.cat(whole.length_batches(_BATCH_TOKENS)[25::50]))
    one_sentence = whole.select(torch.tensor([0], device=setup.device))
    plain = PlainLSTM(vocabulary).to(setup.device)
    optimizer = torch.optim.AdamW(plain.parameters(), 0.006, weight_decay=0.1)

    def train_plain() -> None:
        for batch in LengthBatches(text, _BATCH_TOKENS, shuffle=True):
            optimizer.zero_grad()
            plain(batch).backward()
            nn.utils.clip_grad_norm_(plain.parameters(), 1.0)
            optimizer.step()

    @torch.no_grad()
    def score_plain() -> float:
        return sum(float(plain(batch)) for batch in LengthBatches(text, _BATCH_TOKENS))

    scale = 1e6 / text.event_count
    theirs = seconds(train_plain) * scale
    for job, size in (("default", None), ("full softmax", len(vocabulary))):
        model = sp.NeuralLM(
            epochs=1,
            width=_WIDTH,
            dropout=_DROPOUT,
            batch_tokens=_BATCH_TOKENS,
            candidates=size,
            vocabulary=vocabulary,
        )
        ours = seconds(partial(model.to(setup.device).fit, text, one_sentence)) * scale
        yield Row(f"LSTM training, PTB, {job}", ours, "plain PyTorch", theirs, _UNIT)
    plain.eval()
    ours = seconds(lambda: sp.perplexity(model, text)) * scale
    yield Row("LSTM scoring, PTB", ours, "plain PyTorch", seconds(score_plain) * scale, _UNIT)

    small, test = setup.corpus("ptb", "valid"), setup.corpus("ptb", "test")
    shared = sp.Vocabulary.fit(small, min_count=2)
    models = sp.NeuralLM(vocabulary=shared), sp.NGramLM(order=5, vocabulary=shared)
    ours, theirs = (sp.perplexity(m.to(setup.device).fit(small), test).perplexity for m in models)
    yield Row("LSTM fitted on PTB's 74,000 valid tokens, test", ours, "5-grams", theirs, "ppl")
