"""The neural CRF tagger, which is also the example of building a model from the parts."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn

from seqprob import training
from seqprob.contracts.inference import inference
from seqprob.data import Corpus, Packed, TokenizerSource, VocabularySource
from seqprob.models.tables import Tables
from seqprob.models.taggers.base import BaseTagger
from seqprob.models.taggers.crf_layer import CRF
from seqprob.models.taggers.encoder import Encoder
from seqprob.models.taggers.spans import has_well_formed_spans
from seqprob.models.taggers.spelling import WordTypes, common_features, feature_rows
from seqprob.models.trained import TrainedModel
from seqprob.ops.lattice import Candidates
from seqprob.ops.segments import pad, ranges
from seqprob.runtime.checks import check_integer, check_number
from seqprob.runtime.files import PathLike

_TAGGING_TOKENS = 1 << 13
_MOST_FEATURES = 1 << 17


class CRFTagger(TrainedModel, BaseTagger):  # type: ignore[override]
    """A bidirectional LSTM over words and their spelling, with a CRF layer on top.

    If the training tags are well-formed spans, such as BIO, so is all its output.

    Args:
        epochs: Passes over the training text.
        width: The size of the embeddings and of each direction of the LSTM.
        dropout: The share of units dropped in training.
        learning_rate: AdamW's rate at its peak.
        seed: For the initial weights, the batches and dropout.
        checkpoints: A folder for the best model so far, and for a checkpoint from which the same
            fit resumes.
        log_dir: A folder for the losses and the learning rate.
        log_format: "csv" or "tensorboard".
        trainer: Arguments of Lightning's Trainer, such as max_steps or precision.
        vocabulary: Fixed words and ids; by default, those of the training text.
        tokenizer: How strings are cut and words normalised; by default, on white space, with NFC.
    """

    _shaping_details = ("tags", "features")

    def __init__(
        self,
        epochs: int = 10,
        width: int = 128,
        dropout: float = 0.35,
        learning_rate: float = 0.006,
        seed: int = 0,
        checkpoints: PathLike | None = None,
        log_dir: PathLike | None = None,
        log_format: str = "csv",
        trainer: dict[str, Any] | None = None,
        vocabulary: VocabularySource = None,
        tokenizer: TokenizerSource = None,
    ) -> None:
        super().__init__(vocabulary, tokenizer)
        training.Recipe(epochs, learning_rate, seed=seed)  # it checks them
        check_integer("width", width, 1, 1 << 12)
        check_number("dropout", dropout, 0, 1, closed=True)
        self.epochs, self.width, self.dropout = epochs, width, dropout
        self.learning_rate, self.seed = learning_rate, seed
        self._set_run(checkpoints, log_dir, log_format, trainer)
        self.spelling = Tables()

    def _build(self) -> None:
        rows, tags = self.details.get("features", 0) + 1, len(self.tag_names)
        with training.seeded(self.seed, torch.device("cpu")):
            self.encoder = Encoder(rows, self.width, tags, self.dropout).to(self.device)
        self.crf = CRF(tags).to(self.device)

    def _keys(self, sentences: Packed, words: list[str], ids: Tensor) -> tuple[Packed, Tensor]:
        """The sentences as word types, and each type's features: its spelling, then its id."""
        types = WordTypes.of(sentences, len(words))
        spelled, ids = list(map(words.__getitem__, types.ids.tolist())), ids.cpu()[types.ids]
        keys = torch.cat([self.speller.features(spelled, ids, types.initial), ids[:, None] + 1], 1)
        return replace(sentences, ids=types.rows).to(self.device), keys

    def _encode(self, corpus: Corpus) -> tuple[Packed, Tensor]:
        """The sentences as word types, and each type's rows in the embeddings."""
        words = self.vocabulary.tokenizer.normalize(corpus.words)
        typed, keys = self._keys(corpus.packed, words, self.word_ids(corpus))
        return typed, feature_rows(self.spelling.features, keys)

    def _learn(self, train: Packed, valid: Corpus | None) -> None:
        typed, keys = self._keys(train, self.vocabulary.words, torch.arange(len(self.vocabulary)))
        # What occurs once gets no embedding, so the network learns to tag words without their own.
        uses = torch.bincount(typed.ids.cpu(), minlength=len(keys))
        self.spelling.set(features=common_features(keys, uses, 2, _MOST_FEATURES))
        self.details["features"] = len(self.spelling.features)
        self._build()
        if has_well_formed_spans(train):
            self.crf = CRF(self.tag_names).to(self.device)
        rows = feature_rows(self.spelling.features, keys)
        held_out, held_out_rows = (None, rows) if valid is None else self._encode(valid)

        def loss(batch: Packed) -> Tensor:
            """For each token: its share of the loss or, on held-out text, whether it is wrong."""
            emissions, mask = self._emissions(batch, rows if self.crf.training else held_out_rows)
            tags = pad(batch.require_tags().long(), batch.lengths, None, -1)
            if not self.crf.training:
                return (self.crf.decode(emissions, mask) != tags)[mask].float()
            per_token = -self.crf(emissions, tags) / batch.lengths.clamp(min=1)
            return per_token[:, None].expand_as(mask)[mask]

        batches = (
            training.LengthBatches(typed, min(max(train.event_count // 100, 32), 1000), True),
            None if held_out is None else training.LengthBatches(held_out, _TAGGING_TOKENS),
        )
        recipe = training.Recipe(self.epochs, self.learning_rate, 0.05, seed=self.seed)
        module = nn.ModuleList([self.encoder, self.crf])
        self._train(module, loss, batches, recipe, [train, held_out])

    def _record(self, held_out_losses: list[float]) -> None:
        self.details["held_out_errors"] = list(held_out_losses)

    def _check(self) -> None:
        super()._check()
        features = self.spelling.features
        if features.shape != (self.details["features"],) or features.dtype != torch.int64:
            raise ValueError("the features do not fit their embeddings")
        if any(forbidden.dtype != torch.bool for forbidden in self.crf.buffers()):
            raise ValueError("the forbidden transitions must be booleans")

    def _emissions(self, batch: Packed, rows: Tensor) -> tuple[Tensor, Tensor]:
        types = batch.padded(-1)
        return self.encoder(rows[types] * (types >= 0)[..., None], types >= 0), types >= 0

    def _batches(self, corpus: Corpus) -> Iterator[tuple[Tensor, Tensor, Tensor, Tensor]]:
        """For sentences of like length: their indices, their tokens', their scores and its mask."""
        typed, rows = self._encode(corpus)
        for own in typed.length_batches(_TAGGING_TOKENS):
            if len(tokens := ranges(typed.offsets[own], typed.lengths[own])):
                yield own, tokens, *self._emissions(typed.select(own), rows)

    @inference
    def best_tags(self, corpus: Corpus) -> Tensor:
        tags = torch.empty(corpus.token_count, dtype=torch.int32, device=self.device)
        for _, tokens, emissions, mask in self._batches(corpus):
            tags[tokens] = self.crf.decode(emissions, mask)[mask].int()
        return tags

    @inference
    def ranked_tags(self, corpus: Corpus, k: int) -> tuple[Tensor, Tensor]:
        tags = torch.empty(k, corpus.token_count, dtype=torch.int32, device=self.device)
        if_blank = torch.eye(1, k, dtype=torch.float32, device=self.device).log()
        log_probs = if_blank.repeat(len(corpus), 1)
        for own, tokens, emissions, mask in self._batches(corpus):
            paths, scores = self.crf.kbest(emissions, mask, k)
            log_probs[own] = scores.float()
            tags[:, tokens] = paths.transpose(0, 1)[:, mask].int()
        return tags, log_probs.clamp(max=0)

    @inference
    def tag_marginals(self, corpus: Corpus) -> Candidates:
        shape = corpus.token_count, len(self.tag_names)
        table = torch.empty(shape, dtype=torch.float32, device=self.device)
        for _, tokens, emissions, mask in self._batches(corpus):
            table[tokens] = self.crf.marginals(emissions, mask)[mask].float()
        return Candidates.from_dense(table)
