"""The cache model."""

import warnings

import torch
from torch import Tensor
from torch.nn import functional as F

from seqprob.contracts import State
from seqprob.data import Packed, TokenizerSource, VocabularySource
from seqprob.models.base import BaseLM
from seqprob.models.cache.voting import Voting, tune, with_votes
from seqprob.models.ngram import FallbackWarning, NGramLM
from seqprob.ops.cache import Window, event_votes, history_votes
from seqprob.ops.segments import places_within
from seqprob.runtime.checks import check_integer

_MOST_ORDER = 10  # boosts stay within float32
_MOST_SIZE = 1 << 20
_TUNING_EVENTS = 100_000
_FEWEST_TUNING_EVENTS = 1000
_HELD_OUT = 0.1


class CacheLM(BaseLM):
    """An n-gram model whose prediction moves toward the words and phrases just seen.

    Each recent word votes for itself as the next (Kuhn and De Mori 1990): more if it is nearer,
    and much more if it followed the same words. With the votes c and a Kneser-Ney model P,

        P(word | history) = (c(word) + prior P(word | history)) / (sum of c + prior).

    Under the `stream` protocol the cache lasts through a document, and otherwise one sentence.
    Settings that are None are tuned on held-out text; `voting` has the values in use.

    Args:
        size: How many recent words vote. A sentence's end counts as a word.
        order: The length of the n-grams, both in the cache and in the model behind it.
        half_life: The distance in words at which a vote has fallen from 1 to a half.
        boost: What multiplies a vote for each word of context that matches.
        prior: The votes that the n-gram model has.
        vocabulary: Fixed words and ids; by default, those of the training text.
        tokenizer: How text is cut; by default, as the vocabulary or a given `Corpus` was.

    Attributes:
        background: The `NGramLM`.
    """

    def __init__(
        self,
        size: int = 1000,
        order: int = 3,
        half_life: float | None = None,
        boost: float | None = None,
        prior: float | None = None,
        vocabulary: VocabularySource = None,
        tokenizer: TokenizerSource = None,
    ) -> None:
        super().__init__(vocabulary, tokenizer)
        check_integer("size", size, 1, _MOST_SIZE)
        check_integer("order", order, 1, _MOST_ORDER)
        self.size, self.order = size, order
        self.half_life, self.boost, self.prior = half_life, boost, prior
        Voting(**self._given()).check()
        self._build()

    @property
    def carries_state(self) -> bool:
        return True

    @property
    def voting(self) -> Voting:
        """`half_life`, `boost` and `prior`, as given or as tuned."""
        self.require_fitted()
        return Voting(**self.details["voting"])

    def _given(self) -> dict[str, float]:
        return {
            name: value for name in Voting._fields if (value := getattr(self, name)) is not None
        }

    def _window(self) -> Window:
        return self.voting.window(self.size, self.order - 1, self.device)

    def _build(self) -> None:
        self.background = NGramLM(self.order, vocabulary=self._vocabulary).to(self.device)

    def _check(self) -> None:
        self.voting.check()
        if self.background.vocabulary != self.vocabulary or self.background.order != self.order:
            raise ValueError("the n-gram model behind the cache does not fit it")

    # Fitting

    def _fit(self, train: Packed, valid: Packed | None) -> None:
        given = self._given()
        voting, tunes = Voting(**given), len(given) < len(Voting._fields)
        if tunes and valid is None and train.event_count * _HELD_OUT >= _FEWEST_TUNING_EVENTS:
            share = min(_HELD_OUT, _TUNING_EVENTS / train.event_count)
            rest, held = train.wrapped().split(share)
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", FallbackWarning)  # the final fit gives its own
                self.background.fit(rest)
            voting = self._tune(held)
        self.background.fit(train)
        if tunes and valid is not None:
            voting = self._tune(valid)
        self.details = {"voting": voting._asdict()}

    def _tune(self, text: Packed) -> Voting:
        if text.event_count > 2 * _TUNING_EVENTS:
            text = text.wrapped().held_out(_TUNING_EVENTS / text.event_count)
        if text.event_count < _FEWEST_TUNING_EVENTS:
            return Voting(**self._given())
        ids, earlier = self._documents(text, text.ids[:0])
        background = self.background.event_log_probs(text)
        return tune(self._given(), self.size, self.order - 1, ids, earlier, background)

    # A state is the n-gram model's, and then a history as `seqprob.ops.cache` takes it. That
    # grows with the text, so decoding one sentence does not pay for the whole window.

    def start(self, batch_size: int, bos: bool = True) -> State:
        self.require_fitted()
        empty = torch.zeros(batch_size, 1, dtype=torch.int32, device=self.device)
        return *self.background.start(batch_size, bos), empty

    def step(self, state: State, ids: Tensor) -> State:
        return *self.background.step(state[:-1], ids), self._remember(state[-1], ids[:, None])

    def steps(self, state: State, ids: Tensor) -> State:
        return *self.background.steps(state[:-1], ids), self._remember(state[-1], ids)

    def next_sentence(self, state: State) -> State:
        ends = torch.full_like(state[-1][:, :1], self.vocabulary.eos_id)
        return *self.background.start(len(ends)), self._remember(state[-1], ends)

    def _remember(self, histories: Tensor, ids: Tensor) -> Tensor:
        latest = (ids.int() + 1).where(ids != self.vocabulary.bos_id, self.vocabulary.unk_id + 1)
        return torch.cat([latest.flip(1), histories], 1)[:, : self.size + self.order - 1]

    def predict(self, state: State) -> Tensor:
        histories, prior = state[-1], self.voting.prior
        votes, background = (
            history_votes(self._window(), histories),
            self.background.predict(state[:-1]),
        )
        voters = (histories[:, : votes.shape[1]].long() - 1).clamp(min=0)
        own = torch.zeros_like(background).scatter_add_(1, voters, votes).gather(1, voters)
        total = votes.sum(1, keepdim=True)
        # Only the voters need the costly sum in logs.
        voted = with_votes(background.gather(1, voters), own, total, prior)
        return background.sub_((total / prior).log1p()).scatter_(1, voters, voted)

    # Whole sentences

    def event_log_probs(self, sentences: Packed, bos: bool = True) -> Tensor:
        ids, earlier = (
            sentences.events(self.vocabulary.eos_id),
            places_within(sentences.lengths + 1),
        )
        own, total = self._votes(ids, earlier)
        background = self.background.event_log_probs(sentences, bos)
        return with_votes(background, own, total, self.voting.prior)

    def stream_log_probs(
        self, sentences: Packed, carried: State | None = None
    ) -> tuple[Tensor, State | None]:
        background = self.background.event_log_probs(sentences)
        if not len(sentences):
            return background, carried
        past = sentences.ids[:0] if carried is None else carried[0][0]
        ids, earlier = self._documents(sentences, past)
        own, total = self._votes(ids, earlier)[:, len(past) :]
        kept = min(int(earlier[-1]) + 1, self.size + self.order - 1)
        return with_votes(background, own, total, self.voting.prior), (ids[None, -kept:].clone(),)

    def _votes(self, ids: Tensor, earlier: Tensor) -> Tensor:
        """As `_remember` does, take a stray `<s>` for `<unk>`: it must get no mass."""
        stray = ids == self.vocabulary.bos_id
        votes = event_votes(self._window(), ids.masked_fill(stray, self.vocabulary.unk_id), earlier)
        votes[0].masked_fill_(stray, 0)
        return votes

    def _documents(self, sentences: Packed, past: Tensor) -> tuple[Tensor, Tensor]:
        """The events, after the ids `past` of the first document; and their places in documents."""
        ends = sentences.event_offsets[sentences.document_offsets[1:]] + len(past)
        ids = torch.cat([past, sentences.events(self.vocabulary.eos_id)])
        return ids, places_within(F.pad(ends, (1, 0)).diff())
