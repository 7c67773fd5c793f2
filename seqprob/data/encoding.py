"""Strings and token lists to a `Corpus`, with no Python step per token."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import chain, groupby
from numbers import Integral
from operator import itemgetter
from typing import Any

import torch

from seqprob.data import subwords
from seqprob.data.corpus import Corpus, number_distinct
from seqprob.data.packed import Packed
from seqprob.data.tokenizer import Tokenizer, split_fields
from seqprob.ops.segments import offsets_of
from seqprob.runtime.startup import kernel_pays

BOS, EOS, UNK = "<s>", "</s>", "<unk>"

_KERNEL_CHARACTERS = 1 << 12  # less text is quicker in plain Python
_SENTENCE_FORMS = "a string, a list of words, a list of ids or a list of (word, tag)"


def encode_lines(lines: str, tokenizer: Tokenizer, keep_markers: bool = False) -> Corpus:
    """One sentence for each line, blank ones too. Every line ends with a newline."""
    if tokenizer.definition:
        sentences = [line.strip(" \t\r") for line in lines.split("\n")[:-1]]
        packed, ids = _number(subwords.split(tokenizer.definition, sentences))
        words = list(map(subwords.encoder(tokenizer.definition).id_to_token, ids))
    elif not _wants_kernel(spaced := tokenizer.spaced(lines)):
        packed, words = _number(list(map(split_fields, spaced.split("\n")[:-1])))
    else:
        from seqprob.data.spans import SpanIndex, Spans

        spans, offsets = Spans.cut(spaced.encode())
        index = SpanIndex(spans)
        packed = Packed(torch.from_numpy(index.ids), torch.from_numpy(offsets))
        words = index.distinct.strings()
    return _corpus(packed, words, tokenizer, keep_markers)


def _wants_kernel(text: str) -> bool:
    return len(text) >= _KERNEL_CHARACTERS and kernel_pays(1e-7 * len(text))


def encode_sentences(
    sentences: Iterable[Any], tokenizer: Tokenizer, keep_markers: bool = False
) -> Corpus:
    """One sentence for each item, blank ones too. Taggers keep `<s>` and `</s>` as words."""
    items = as_list(sentences)
    kinds = {issubclass(kind, str) for kind in set(map(type, items))}
    if kinds == {False}:
        return _encode_tokens(items, keep_markers)
    if False in kinds:
        runs = groupby(items, lambda item: isinstance(item, str))
        parts = [encode_sentences(run, tokenizer, keep_markers) for _, run in runs]
        return replace(Corpus.concatenate(parts).as_one_document(), tokenizer=tokenizer)
    lines = "\n".join([*items, ""])
    if lines.count("\n") != len(items):
        lines = "".join([item.replace("\n", " ") + "\n" for item in items])
    return encode_lines(lines, tokenizer, keep_markers)


def as_list(sentences: Iterable[Any]) -> list[Any]:
    """The items of an argument that takes sentences, where a bare string is one."""
    if isinstance(sentences, str):
        return [sentences]
    if not isinstance(sentences, Iterable):
        raise ValueError(f"expected sentences, not {type(sentences).__name__}")
    return sentences if isinstance(sentences, list) else list(sentences)


def _encode_tokens(sentences: list[Any], keep_markers: bool) -> Corpus:
    sentences = list(map(_as_tokens, sentences))
    first = next(chain.from_iterable(sentences), "")
    try:
        if isinstance(first, list):  # pairs, as JSON gives them
            sentences = [list(map(tuple, sentence)) for sentence in sentences]
        packed, symbols = _number(sentences)
    except TypeError as error:
        raise ValueError(f"a sentence must be {_SENTENCE_FORMS}: {error}") from None
    if isinstance(first, tuple | list):
        _require(symbols, lambda pair: isinstance(pair, tuple) and len(pair) == 2, "(word, tag)")
        tag_ids, tag_names = number_distinct([str(tag) for _, tag in symbols])
        word_ids, symbols = number_distinct(list(map(itemgetter(0), symbols)))
        packed = Packed(word_ids[packed.ids], packed.offsets, tag_ids[packed.ids], tuple(tag_names))
        first = first[0]
    if isinstance(first, Integral):
        _require(symbols, lambda id_: isinstance(id_, Integral) and int(id_) >= 0, "an id")
        return replace(_corpus(packed, [str(int(id_)) for id_ in symbols], None), holds_ids=True)
    _require(symbols, lambda word: isinstance(word, str), "a string")
    return _corpus(packed, list(map(str, symbols)), None, keep_markers)


def _as_tokens(sentence: Any) -> Sequence[Any]:
    if isinstance(sentence, list):
        return sentence
    tokens = sentence.tolist() if hasattr(sentence, "tolist") else sentence
    if isinstance(tokens, bytes | dict) or not isinstance(tokens, Iterable):
        raise ValueError(f"a sentence must be {_SENTENCE_FORMS}, not {type(tokens).__name__}")
    return list(tokens)


def _require(symbols: list[Any], is_valid: Any, expected: str) -> None:
    for symbol in symbols:
        if not is_valid(symbol):
            raise ValueError(f"the token {symbol!r} is not {expected}")


def _number(sentences: Sequence[Sequence[Any]]) -> tuple[Packed, list[Any]]:
    ids, symbols = number_distinct(list(chain.from_iterable(sentences)))
    lengths = torch.tensor(list(map(len, sentences)), dtype=torch.int64)
    return Packed(ids, offsets_of(lengths)), symbols


def _corpus(
    packed: Packed, words: list[str], tokenizer: Tokenizer | None, keep_markers: bool = False
) -> Corpus:
    """Finish a corpus: markers already around a sentence are dropped, as models add their own."""
    for marker, opens in ((BOS, True), (EOS, False)):
        if not keep_markers and marker in words:
            packed = packed.without_edge([words.index(marker)], opens)
    return Corpus(packed, words, torch.tensor([0, len(packed)]), tokenizer)
