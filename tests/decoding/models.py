"""Small models of every kind, fitted once to the same text."""

import warnings
from copy import deepcopy
from functools import cache

import pytest
import torch

import seqprob as sp

TEXT = [
    "the cat sat on the mat",
    "the cat sat on the hat",
    "the dog ran from the cat",
    "a dog came from the house",
    "the cat came home",
    "have a nice day",
    "please fill in the form",
] * 12 + ["heaven is nice", "ice is cold", "the catalog came"]

SUBWORD_KINDS = ["bytes", "metaspace", "wordpiece", "suffix"]
KINDS = ["words", "characters", *SUBWORD_KINDS, "class", "hmm", "neural", "mixture", "hugging face"]


@cache
def subword_tokenizer(kind):
    """Too few tokens for whole words. Like many home-made tokenizers, it has no decoder."""
    from tokenizers import Tokenizer, models, pre_tokenizers, trainers

    options = {
        "wordpiece": {"continuing_subword_prefix": "##"},
        "suffix": {"end_of_word_suffix": "</w>"},
    }.get(kind, {})
    tokenizer = Tokenizer(models.BPE(unk_token=None if kind == "bytes" else "<unk>", **options))
    tokenizer.pre_tokenizer = {
        "bytes": pre_tokenizers.ByteLevel(add_prefix_space=False),
        "metaspace": pre_tokenizers.Metaspace(),
    }.get(kind, pre_tokenizers.WhitespaceSplit())
    special = ["<|endoftext|>"] if kind == "bytes" else ["<unk>", "<s>", "</s>", "<pad>"]
    trainer = trainers.BpeTrainer(
        vocab_size=40 + 15 * bool(options), special_tokens=special, show_progress=False, **options
    )
    tokenizer.train_from_iterator(TEXT, trainer)
    return tokenizer


@cache
def network():
    """An untrained GPT-2 of the `bytes` tokenizer, and that tokenizer as transformers has it."""
    transformers = pytest.importorskip("transformers")
    from tokenizers import decoders

    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=subword_tokenizer("bytes"), eos_token="<|endoftext|>"
    )
    tokenizer.backend_tokenizer.decoder = decoders.ByteLevel()
    tokenizer.pad_token, tokenizer.padding_side = tokenizer.eos_token, "left"
    sizes = {"n_embd": 16, "n_layer": 1, "n_head": 2, "initializer_range": 0.3}
    ids = {"bos_token_id": 0, "eos_token_id": 0, "pad_token_id": 0}
    torch.manual_seed(0)
    config = transformers.GPT2Config(vocab_size=len(tokenizer), **sizes, **ids)
    return transformers.GPT2LMHeadModel(config).eval(), tokenizer


@cache
def fitted(kind, device=None):
    if device is not None:
        return fitted(kind) if device.type == "cpu" else deepcopy(fitted(kind)).to(device)
    if kind == "hugging face":
        return sp.HuggingFaceLM(*network())
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        if kind in SUBWORD_KINDS:
            return sp.NGramLM(8, "witten_bell", vocabulary=subword_tokenizer(kind)).fit(TEXT)
        if kind == "mixture":
            return sp.MixtureLM([fitted("words"), fitted("neural")]).fit(valid=TEXT[:14])
        make = {
            "words": lambda: sp.NGramLM(4, "witten_bell"),
            "characters": lambda: sp.NGramLM(12, "witten_bell", tokenizer="characters"),
            "class": lambda: sp.ClassLM(classes=12, order=3),
            "hmm": lambda: sp.HMM(states=6, iterations=3),
            "neural": lambda: sp.NeuralLM("lstm", width=8, epochs=1),
        }
        return make[kind]().fit(TEXT)
