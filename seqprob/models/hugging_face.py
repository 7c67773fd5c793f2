"""A pretrained causal model from Hugging Face, behind the `LanguageModel` contract."""

import math
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from seqprob.contracts import LanguageModel, State
from seqprob.data import Packed, Vocabulary
from seqprob.ops.segments import offsets_of, owners, places_within, ranges, with_markers
from seqprob.runtime.checks import check_integer

_BATCH_TOKENS = 512  # a batch holds logits for this many tokens, or for one window
_DEFAULT_WINDOW = 1024
_ATTENTION = {"full_attention", "sliding_attention", "chunked_attention"}


class HuggingFaceLM(LanguageModel):
    """A `transformers` causal language model, with its tokenizer's ids as the vocabulary.

    Such a model was trained on documents, in which a line ends with a newline far more often than
    with the end-of-text token. So `</s>` has the mass of both, and under the `stream` protocol the
    model reads a newline between sentences. A fragment without `<s>` follows a newline too.

    Args:
        model: A name on the hub, a folder, or a loaded model. Only safetensors weights are read,
            and none of the model's own code is run.
        tokenizer: A fast tokenizer; by default the one beside the model.
        window: The most tokens that the model reads at once: by default 1024, or its own limit if
            that is lower. When the window is full, its older half is dropped.
    """

    ends: Tensor

    def __init__(self, model: Any, tokenizer: Any = None, window: int | None = None) -> None:
        super().__init__()
        self.network, tokenizer = _open(model, tokenizer)
        self.vocabulary = Vocabulary.of(tokenizer)
        limit = getattr(self.network.config, "max_position_embeddings", None) or 1 << 30
        self.window = min(limit, _DEFAULT_WINDOW) if window is None else window
        check_integer("window", self.window, 2, limit)
        self.input_size = self.network.get_input_embeddings().num_embeddings
        self.tokenizer_size = min(len(tokenizer), self.input_size)
        eos = self.vocabulary.eos_id
        if eos >= self.input_size:
            raise ValueError("the model's tokenizer has no end-of-text token")
        self.opening_id = eos if tokenizer.bos_token_id is None else tokenizer.bos_token_id
        texts = tokenizer.backend_tokenizer.decode_batch([[i] for i in range(self.tokenizer_size)])
        newlines = [id_ for id_, text in enumerate(texts) if set(text) == {"\n"}]
        self.newline_id = min(newlines, key=lambda id_: len(texts[id_]), default=eos)
        self.register_buffer("ends", torch.tensor([eos, *newlines]), persistent=False)
        layers = getattr(self.network.config, "layer_types", None) or ()
        self._recurrent = getattr(self.network, "_is_stateful", False) or set(layers) - _ATTENTION
        self.to(self.network.device).eval()

    @property
    def carries_state(self) -> bool:
        return True

    @property
    def size_bytes(self) -> int:
        return sum(tensor.nbytes for tensor in self.parameters())

    # A state is the last logits, the window's ids, which of those are real, and keys and values.

    def start(self, batch_size: int, bos: bool = True) -> State:
        ids = torch.full((1, 1), self._first_id(bos), device=self.device)
        state = self._read(ids, torch.ones_like(ids), ())
        return tuple(part.expand(batch_size, *part.shape[1:]) for part in state)

    def step(self, state: State, ids: Tensor) -> State:
        return self.steps(state, ids[:, None])

    def steps(self, state: State, ids: Tensor) -> State:
        while ids.numel():
            room = max(1, self.window - state[1].shape[1])
            state, ids = self._extend(state, ids[:, :room]), ids[:, room:]
        return state

    def _extend(self, state: State, ids: Tensor) -> State:
        history, real, *past = _right_aligned(*state[1:])
        history, real = torch.cat([history, ids], 1), F.pad(real, (0, ids.shape[1]), value=1)
        if real.shape[1] > self.window:  # slide the full rows, and read afresh
            dropped = (real.sum(1, keepdim=True) > self.window) * (self.window // 2)
            real, order = (real * (real.cumsum(1) > dropped)).sort(stable=True)
            width = int(real.sum(1).max())
            history, real, past = history.gather(1, order)[:, -width:], real[:, -width:], []
        return self._read(history, real, tuple(past), ids.shape[1])

    def next_sentence(self, state: State) -> State:
        return self.step(state, torch.full_like(state[1][:, 0], self.newline_id))

    def predict(self, state: State) -> Tensor:
        return self._distribution(state[0])

    def event_log_probs(self, sentences: Packed, bos: bool = True) -> Tensor:
        return self._score_rows(self._inputs(sentences, bos), self._targets(sentences))

    def stream_log_probs(
        self, sentences: Packed, carried: State | None = None
    ) -> tuple[Tensor, State | None]:
        if not len(sentences):
            return self.event_log_probs(sentences), carried
        lines, past = self._inputs(sentences, False), sentences.ids[:0]
        lines.ids[lines.offsets[:-1][sentences.document_starts]] = self.opening_id
        if carried is not None:
            past, lines.ids[0] = carried[0][0], self.newline_id
        offsets = F.pad(lines.offsets[sentences.document_offsets[1:]] + len(past), (1, 0))
        rows = Packed(torch.cat([past, lines.ids]), offsets)
        values = self._score_rows(rows, F.pad(self._targets(sentences), (len(past), 0)))
        kept = offsets[-2] + self._slides(rows.lengths[-1]) * (self.window // 2)
        return values[len(past) :], (rows.ids[None, int(kept) :],)

    def _first_id(self, bos: bool) -> int:
        return self.opening_id if bos else self.newline_id

    def _inputs(self, sentences: Packed, bos: bool) -> Packed:
        """For each event, the id that the network reads just before it."""
        first = self._first_id(bos)
        ids = with_markers(sentences.ids, sentences.offsets, None, first).roll(1)
        return Packed(ids, sentences.event_offsets)

    def _targets(self, sentences: Packed) -> Tensor:
        return sentences.events(self.vocabulary.eos_id).long()

    def _slides(self, lengths: Tensor) -> Tensor:
        """How often the window moves while rows of these lengths are read."""
        return -((self.window - lengths).clamp(max=0) // (self.window // 2))

    def _score_rows(self, rows: Packed, targets: Tensor) -> Tensor:
        """`[N]`: the log-probability of `targets[N]`, each after its row up to the same place."""
        stride, counts = self.window // 2, self._slides(rows.lengths) + 1
        row, slide = owners(counts), places_within(counts)
        starts = rows.offsets[row] + slide * stride
        lengths = (rows.offsets[row + 1] - starts).clamp(max=self.window)
        windows = Packed(ranges(starts, lengths), offsets_of(lengths))  # of places in the rows
        already_scored = (slide > 0) * (self.window - stride)
        values = torch.zeros(len(targets), device=self.device)
        for batch in windows.length_batches(_BATCH_TOKENS):
            places = windows.select(batch).padded(-1)  # padding on the right is never attended to
            logits = self._run(rows.ids[places].long(), use_cache=False).logits
            columns = torch.arange(places.shape[1], device=self.device)
            new = (places >= 0) & (columns >= already_scored[batch, None])
            chosen = self._distribution(logits[new]).gather(1, targets[places[new], None])
            values[places[new]] = chosen[:, 0]
        return values

    def _read(self, history: Tensor, real: Tensor, past: State, new: int = 1) -> State:
        """The state after `history[B, T]`. Any `past` has the keys and values of all but `new`."""
        from transformers import DynamicCache

        if self._recurrent:
            return self._read_afresh(history, real.sum(1)), history, real
        cache, unread = DynamicCache(), slice(-new if past else 0, None)
        for layer, (keys, values) in enumerate(zip(past[::2], past[1::2], strict=True)):
            cache.update(keys, values, layer)
        output = self._run(
            history[:, unread],
            attention_mask=real,
            position_ids=(real.cumsum(1) - 1).clamp(min=0)[:, unread],
            cache=cache,
            use_cache=True,
            logits_to_keep=1,
        )
        layers: list[Any] = cache.layers
        past = tuple(part for layer in layers for part in (layer.keys, layer.values))
        return output.logits[:, -1], history, real, *past

    def _read_afresh(self, history: Tensor, lengths: Tensor) -> Tensor:
        """The last logits of a network that has no keys and values, and may ignore a mask."""
        lengths, order = lengths.sort()
        distinct, counts = (
            part.tolist() for part in lengths.unique_consecutive(return_counts=True)
        )
        logits = [
            self._run(rows[:, -length:], use_cache=False, logits_to_keep=1).logits[:, -1]
            for length, rows in zip(distinct, history[order].split(counts), strict=True)
        ]
        return torch.cat(logits)[order.argsort()]

    def _run(self, ids: Tensor, **options: Any) -> Any:
        """The vocabulary may add `<s>` and `<unk>` to the network's own ids."""
        options.setdefault("attention_mask", torch.ones_like(ids))
        return self.network(ids.where(ids < self.input_size, self.opening_id), **options)

    def _distribution(self, logits: Tensor) -> Tensor:
        vocabulary, size = self.vocabulary, self.tokenizer_size
        logits = F.pad(logits[:, :size].float(), (0, len(vocabulary) - size), value=-math.inf)
        ending = logits[:, self.ends].logsumexp(1)
        logits[:, self.ends], logits[:, vocabulary.bos_id] = -math.inf, -math.inf
        logits[:, vocabulary.eos_id] = ending
        return logits.log_softmax(1)


def _right_aligned(history: Tensor, real: Tensor, *past: Tensor) -> State:
    """Move to the left the padding that a row gained while it stood still.

    A network with a sliding window, or a recurrent one, would count a gap as distance.
    """
    if real[:, -1].all():
        return history, real, *past
    real, order = real.sort(stable=True)
    moved = (part.take_along_dim(order[:, None, :, None], 2) for part in past)
    return history.gather(1, order), real, *moved


@contextmanager
def _bars_only_on_a_terminal() -> Iterator[None]:
    from transformers.utils import logging

    if hushed := logging.is_progress_bar_enabled() and not sys.stderr.isatty():
        logging.disable_progress_bar()
    try:
        yield
    finally:
        if hushed:
            logging.enable_progress_bar()


def _open(model: Any, tokenizer: Any) -> tuple[Any, Any]:
    try:
        from transformers import AutoModelForCausalLM, AutoTokenizer
    except ImportError:
        raise ValueError("a Hugging Face model needs the package `transformers`") from None
    if isinstance(model, str | os.PathLike):
        name = os.path.expanduser(model)
        with _bars_only_on_a_terminal():
            model = AutoModelForCausalLM.from_pretrained(
                name, use_safetensors=True, trust_remote_code=False, dtype=torch.float32
            )
    if tokenizer is None:
        if not model.name_or_path:
            raise ValueError("give the tokenizer of a model that was not loaded by name")
        tokenizer = AutoTokenizer.from_pretrained(model.name_or_path, trust_remote_code=False)
    return model, tokenizer
