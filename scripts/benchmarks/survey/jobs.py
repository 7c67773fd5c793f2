"""What the survey runs. A job's parameters, or a command's fields, name its `Inputs`."""

import inspect
import os
import shlex
from collections.abc import Callable
from contextlib import redirect_stdout
from functools import partial
from typing import Any

import torch

import seqprob as sp
from seqprob.cli.main import main

from .inputs import MODELS, TAGGERS, Inputs

Job = Callable[[Inputs], Callable[[], object]]
"""Prepares, and returns what is to be timed."""

PLAIN = "a plain Python loop that splits the lines"


def _split_lines(path: str) -> object:
    with open(path, encoding="utf-8") as file:
        return [line.split() for line in file]


def _first_tags(scores: tuple[torch.Tensor, ...]) -> torch.Tensor:
    return torch.zeros(scores[0].shape[:2], dtype=torch.long)


_MAX_PLUS = sp.ops.Semiring(torch.amax, torch.add)

_FUNCTIONS: dict[str, Callable[..., Any]] = {
    PLAIN: _split_lines,
    "Corpus.read": lambda path, tokenizer: sp.Corpus.read(path, tokenizer),
    "Corpus.read prose": lambda path: sp.Corpus.read(path, "prose"),
    "Corpus.read tagged": lambda tagged: sp.Corpus.read(tagged, tags="auto"),
    "Corpus.read CoNLL-U": lambda conllu: sp.Corpus.read(conllu, tags="xpos"),
    "Corpus.from_sentences": lambda lines, tokenizer: sp.Corpus.from_sentences(lines, tokenizer),
    "Corpus.from_sentences lists": lambda token_lists: sp.Corpus.from_sentences(token_lists),
    "Corpus.from_sentences pairs": lambda pairs: sp.Corpus.from_sentences(pairs),
    "Corpus iteration": lambda corpus: list(corpus),
    "Corpus.split, concatenate": lambda corpus: sp.Corpus.concatenate([corpus] * 9).split(0.1),
    "Corpus.write": lambda gold, out: gold.write(out / "text.conllu", "xpos"),
    "Tokenizer.split": lambda lines, tokenizer: list(map(sp.Tokenizer(tokenizer).split, lines)),
    "Vocabulary.fit": lambda path, tokenizer: sp.Vocabulary.fit(path, tokenizer),
    "Vocabulary.encode": lambda ngram, lines: ngram.vocabulary.encode(lines),
    "Vocabulary.union": lambda own, ngram: sp.Vocabulary.union([ngram.vocabulary, own.vocabulary]),
    "NGramCounts": lambda corpus: sp.NGramCounts(corpus, 5),
    "NGramCounts.most_common": lambda counts: (counts.most_common(), counts.good_turing()),
    "NGramCounts.without": lambda counts, packed: counts.without(packed),
    "NGramLM.prune": lambda own: own.prune(1e-7),
    "NGramLM.quantize": lambda own: own.quantize(),
    "NGramLM.interpolate": lambda own, ngram: sp.NGramLM.interpolate([own, ngram], None, [1, 1]),
    "NGramLM.viterbi": lambda ngram, token_lists: ngram.viterbi(token_lists),
    "NGramLM.log_partition": lambda ngram, token_lists: ngram.log_partition(token_lists),
    "NGramLM.save": lambda own, out: own.save(out / "lm.safetensors"),
    "NGramLM.save ARPA": lambda own, out: own.save(out / "lm.arpa"),
    "load": lambda own_file: sp.load(own_file),
    "load ARPA": lambda arpa: sp.load(arpa),
    "score": lambda ngram, lines: ngram.score(lines),
    "next_log_probs": lambda ngram, lines: [
        ngram.next_log_probs(lines[i : i + 64]).max() for i in range(0, len(lines), 64)
    ],
    "score_tokens": lambda ngram, lines: ngram.score_tokens(lines),
    "perplexity_by_document": lambda ngram, path: list(sp.perplexity_by_document(ngram, path)),
    "fit_spelling": lambda path: sp.fit_spelling(path),
    "surprisal": lambda ngram, path: list(sp.surprisal(ngram, path, per_token=True)),
    "generate": lambda ngram, lines: sp.generate(ngram, 1, lines, seed=0, max_length=5),
    "beam_search": lambda ngram, lines: sp.beam_search(ngram, 1, lines, beam=4, max_length=5),
    "predict": lambda ngram, lines: sp.predict(ngram, lines),
    "predict prefix": lambda ngram, lines: sp.predict(ngram, lines, prefix="t"),
    "fill_gap": lambda ngram, lines: sp.fill_gap(ngram, lines, lines, candidates=20),
    "top_k_accuracy": lambda ngram, path: sp.top_k_accuracy(ngram, path),
    "rescore": lambda ngram, nbest: sp.rescore(ngram, nbest),
    "tune_rescoring": lambda ngram, nbest, references: sp.tune_rescoring(ngram, nbest, references),
    "word_error_rate": lambda lines: sp.word_error_rate(lines, [line[::-1] for line in lines]),
    "Corrector.correct": lambda ngram, lines: sp.Corrector(ngram).correct(lines),
    "Corrector.measure": lambda ngram, lines: sp.Corrector(ngram).measure(lines),
    "HMM.fit tagged": lambda gold: sp.HMM().fit(gold),
    "HMM.refine": lambda hmm, path: hmm.refine(path),
    "HMM.decode": lambda hmm, lines: hmm.decode(lines),
    "HMM.posteriors": lambda hmm, lines: hmm.posteriors(lines),
    "HMM.joint_log_probs": lambda counted, pairs: counted.joint_log_probs(pairs),
    "HMM.sample": lambda hmm, size: hmm.sample(size // 20, seed=0),
    "ambiguity": lambda tagged: sp.ambiguity(tagged),
    "confidences": lambda tagger, lines: tagger.confidences(lines),
    "alternatives": lambda tagger, lines: tagger.alternatives(lines),
    "nbest": lambda tagger, lines: tagger.nbest(lines),
    "perplexity tagger": lambda tagger, path: sp.perplexity(tagger, path),
    "Embeddings.nearest": lambda lstm, lines: list(
        map(sp.Embeddings(lstm).nearest, ["."] * len(lines))
    ),
    "CRF.decode": lambda scores: sp.CRF(17).decode(scores[0]),
    "ops.logsumexp": lambda scores: sp.ops.logsumexp(sp.ops.logaddexp(scores[0], scores[0]), -1),
    "ops.path_score": lambda scores: sp.ops.path_score(*scores, paths=_first_tags(scores)),
    "ops.log_likelihood": lambda scores: sp.ops.log_likelihood(*scores, paths=_first_tags(scores)),
    "ops.semiring_sum": lambda scores: sp.ops.semiring_sum(*scores, semiring=_MAX_PLUS),
}

_FIT = "--tokenizer {tokenizer} --output {out}/lm.safetensors"
_FEW_STEPS = "--epochs 1 --width 32 --trainer '{{max_steps: 3}}'"
_COMMANDS = {
    "compare": "--train {path} --valid {path} --test {path} --output {out} {ngram_file}",
    "fit ngram": f"{{path}} --order 5 {_FIT}",
    "fit class": f"{{path}} --classes 64 --sweeps 2 {_FIT}",
    "fit cache": f"{{path}} {_FIT}",
    "fit hmm": f"{{path}} --states 16 --iterations 2 {_FIT}",
    "fit neural": f"{{path}} {_FEW_STEPS} {_FIT}",
    "fit crf": f"{{tagged}} {_FEW_STEPS} {_FIT}",
    "fit unigram": f"{{tagged}} {_FIT}",
    "fit tagger": f"{{tagged}} {_FIT}",
    "eval": "{ngram_file} {path}",
    "eval (tagger)": "{tagger_file} {tagged}",
    "score": "{ngram_file} {path}",
    "score --per_token": "{ngram_file} {path}",
    "score --json --per_token": "{ngram_file} {path}",
    "score --color": "{ngram_file} {path}",
    "generate --max_length 5": "{ngram_file} --prompts {path}",
    "predict": "{ngram_file} {path}",
    "predict --json": "{ngram_file} {path}",
    "rescore": "{ngram_file} {nbest}",
    "correct": "{ngram_file} {path}",
    "tag": "{tagger_file} {path}",
    "tag (CoNLL-U)": "{tagger_file} {conllu}",
    "tag --input prose": "{tagger_file} {path}",
    "tag --confidence": "{tagger_file} {path}",
    "inspect": "{own_file}",
    "convert": "{own_file} {out}/lm.arpa.gz",
    "interpolate": "{own_file} {ngram_file} --valid {path} --output {out}/lm.safetensors",
    "mix": "{ngram_file} {cache_file} --valid {path} --output {out}/lm.safetensors",
    "classes": "{path} --classes 64 --sweeps 2",
    "embeddings": "{lstm_file} --export {out}/vectors.txt",
}


def _function(function: Callable[..., Any], **aliases: str) -> Job:
    names = [aliases.get(name, name) for name in inspect.signature(function).parameters]
    return lambda inputs: partial(function, *(inputs[name] for name in names))


def _command(line: str) -> Job:
    def run(argv: list[str]) -> None:
        with open(os.devnull, "w", encoding="utf-8") as nowhere, redirect_stdout(nowhere):
            if status := main(argv):
                raise RuntimeError(f"exit status {status}")

    return lambda inputs: partial(run, [word.format_map(inputs) for word in shlex.split(line)])


def _of_model(name: str) -> dict[str, Job]:
    jobs: dict[str, Callable[..., Any]]
    if name in TAGGERS:
        jobs = {
            "fit": lambda gold: MODELS[name]().fit(gold),
            "tag": lambda model, lines: model.tag(lines),
            "accuracy": lambda model, tagged: sp.accuracy(model, tagged),
        }
    else:
        jobs = {
            "fit": lambda corpus: MODELS[name]().fit(corpus),
            "perplexity": lambda model, path: sp.perplexity(model, path),
            "stream": lambda model, path: sp.perplexity(model, path, protocol="stream"),
            "state_after": lambda model, lines: model.state_after(lines),
        }
    return {f"{job} {name}": _function(run, model=name) for job, run in jobs.items()}


def _smoothed(name: str) -> Job:
    return _function(lambda corpus: sp.NGramLM(3, name).fit(corpus))


def _chain(name: str) -> Job:
    return _function(lambda scores: getattr(sp.ops, name)(*scores))


_SMOOTHERS = "add_alpha", "good_turing", "katz", "jelinek_mercer", "witten_bell", "pitman_yor"
_CHAINS = "viterbi", "log_partition", "marginals", "entropy", "kbest", "sample"

JOBS: dict[str, Job] = {
    **{name: _function(function) for name, function in _FUNCTIONS.items()},
    **{f"ops.{name}": _chain(name) for name in _CHAINS},
    **{f"fit ngram, {name}": _smoothed(name) for name in _SMOOTHERS},
    **{job: run for name in MODELS for job, run in _of_model(name).items()},
    **{
        f"seqprob {name}": _command(f"{name.partition(' (')[0]} {rest}")
        for name, rest in _COMMANDS.items()
    },
}
