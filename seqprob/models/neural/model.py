"""The neural language model."""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

from seqprob import training
from seqprob.contracts import State
from seqprob.data import Packed, TokenizerSource, VocabularySource
from seqprob.models.base import BaseLM
from seqprob.models.neural import defaults
from seqprob.models.neural.architectures import ARCHITECTURES
from seqprob.models.neural.network import Network
from seqprob.models.neural.objective import Objective
from seqprob.models.neural.windows import opening_id, windows
from seqprob.models.neural.word_layers import WordLayers
from seqprob.runtime.checks import check_integer, check_number

_SCORING_EVENTS = 1 << 13
_HELD_OUT = 0.05
_FEWEST_TO_SPLIT = 100  # windows


class NeuralLM(BaseLM):
    """A network over word embeddings, which are also the weights of its softmax layer.

    Training keeps the epoch that does best on held-out text; `details["held_out_perplexities"]` has
    each epoch's figure. Scores are exact: only the training loss samples the vocabulary.

    Args:
        architecture: The network between the embeddings and the softmax: "lstm".
        epochs: Passes over the training text. By default 12, but 7 for 10,000 to 100,000 tokens,
            and above a million as many as read about 12 million.
        width: The size of the embeddings and of each layer. By default 256, or 128 for a
            vocabulary of under 5,000 words.
        layers: How many layers the network has.
        dropout: The share of units dropped before, between and after the layers in training.
        activation_penalty: The weight in the training loss of the last layer's mean square.
        learning_rate: AdamW's rate at its peak. By default 2 / width, and at most 0.02.
        weight_decay: AdamW's decay of the weight matrices.
        batch_tokens: Tokens in a training batch. By default 1% of the text, from 32 to 768.
        window: The most tokens that training reads in a row; longer sentences are cut. Scoring
            reads them whole.
        candidates: About how many words each training batch is scored against; by default
            3 * width. From the size of the vocabulary up, the loss is the full softmax.
        seed: For the initial weights, the batches, dropout and the candidates.
        vocabulary: Fixed words and ids; by default, those of the training text.
        tokenizer: How text is cut; by default, as the vocabulary or a given `Corpus` was.
    """

    def __init__(
        self,
        architecture: str = "lstm",
        epochs: int | None = None,
        width: int | None = None,
        layers: int = 1,
        dropout: float = 0.25,
        activation_penalty: float = 2.0,
        learning_rate: float | None = None,
        weight_decay: float = 0.1,
        batch_tokens: int | None = None,
        window: int = 64,
        candidates: int | None = None,
        seed: int = 0,
        vocabulary: VocabularySource = None,
        tokenizer: TokenizerSource = None,
    ) -> None:
        super().__init__(vocabulary, tokenizer)
        if not isinstance(architecture, str) or architecture not in ARCHITECTURES:
            raise ValueError(
                f"architecture must be one of {', '.join(ARCHITECTURES)}, not {architecture!r}"
            )
        for name, count in (("epochs", epochs), ("batch_tokens", batch_tokens)):
            if count is not None:
                check_integer(name, count, 1)
        if width is not None:
            check_integer("width", width, 1, 1 << 14)
        if candidates is not None:
            check_integer("candidates", candidates, 2)
        if learning_rate is not None:
            check_number("learning_rate", learning_rate, 0)
        check_integer("layers", layers, 1, 128)
        check_number("dropout", dropout, 0, 1, closed=True)
        check_number("activation_penalty", activation_penalty, 0, closed=True)
        check_number("weight_decay", weight_decay, 0, closed=True)
        check_integer("window", window, 2)
        check_integer("seed", seed, 0, 2**63 - 1)
        self.architecture, self.width, self.layers = architecture, width, layers
        self.epochs, self.learning_rate, self.weight_decay = epochs, learning_rate, weight_decay
        self.dropout, self.activation_penalty = dropout, activation_penalty
        self.batch_tokens, self.window, self.candidates = batch_tokens, window, candidates
        self.seed = seed

    def _build(self) -> None:
        size = len(self.vocabulary)
        width = int(self.width or defaults.width(size))
        with training.seeded(self.seed, torch.device("cpu")):
            words = WordLayers(size, width, self.vocabulary.bos_id)
            body = ARCHITECTURES[self.architecture](width, int(self.layers), self.dropout)
        self.network = Network(words, body, self.dropout).to(self.device)

    def _fit(self, train: Packed, valid: Packed | None) -> None:
        vocabulary, network, tokens = self.vocabulary, self.network, train.event_count
        rows = windows(train, vocabulary, self.window, cut_some=True)
        held_out = None if valid is None else windows(valid, vocabulary, _SCORING_EVENTS)
        if held_out is None and len(rows) >= _FEWEST_TO_SPLIT:
            rows, held_out = rows.split(_HELD_OUT)
        width = network.words.weight.shape[1]
        candidates = self.candidates or defaults.candidates(width)
        objective = Objective(network, rows, vocabulary, candidates, self.activation_penalty)
        with torch.no_grad():  # the untrained model is then near the unigram model
            network.words.bias.copy_(objective.unigram.log().nan_to_num(neginf=0))
        recipe = training.Recipe(
            self.epochs or defaults.epochs(tokens),
            self.learning_rate or defaults.learning_rate(width),
            self.weight_decay,
            seed=self.seed,
        )
        batch_tokens = self.batch_tokens or defaults.batch_tokens(tokens)
        losses = training.fit(
            network,
            objective,
            training.LengthBatches(rows, batch_tokens, shuffle=True),
            None if held_out is None else training.LengthBatches(held_out, _SCORING_EVENTS),
            recipe,
        )
        self.details = {
            "width": width,
            "epochs": recipe.epochs,
            "learning_rate": recipe.learning_rate,
            "batch_tokens": batch_tokens,
            "candidates": candidates,
            "held_out_perplexities": torch.tensor(losses).double().exp().tolist(),
        }

    def _check(self) -> None:
        types = {tensor.dtype for tensor in self.parameters()}
        if len(types) > 1 or not types.pop().is_floating_point:
            raise ValueError("the weights must all have one floating-point type")
        if not all(math.isfinite(end) for p in self.parameters() for end in p.detach().aminmax()):
            raise ValueError("the weights hold NaN or infinity")

    def start(self, batch_size: int, bos: bool = True) -> State:
        ids = torch.full((batch_size,), opening_id(self.vocabulary, bos), device=self.device)
        return self._read(ids, None)

    def step(self, state: State, ids: Tensor) -> State:
        return self._read(ids, state[1:])

    def predict(self, state: State) -> Tensor:
        return self.network.words.distribution(state[0])

    def event_log_probs(self, sentences: Packed, bos: bool = True) -> Tensor:
        opening, eos_id = opening_id(self.vocabulary, bos), self.vocabulary.eos_id

        def score(batch: Packed) -> Tensor:
            targets = Packed(batch.events(eos_id), batch.event_offsets).padded(-1)
            return batch.unpad_events(self.network.log_probs(F.pad(targets, (1, 0), value=opening)))

        return self.in_length_batches(sentences, score, _SCORING_EVENTS)

    def _read(self, ids: Tensor, memory: State | None) -> State:
        features, memory = self.network(ids[:, None], memory)
        return features[:, 0], *memory
