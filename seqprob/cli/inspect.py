"""`seqprob inspect`."""

import json
from dataclasses import asdict
from typing import Any

from jsonargparse import Namespace

import seqprob as sp
from seqprob.cli import options
from seqprob.cli.parser import Parser
from seqprob.evaluation import AmbiguityReport
from seqprob.models.saved import SavedModel, describe_model
from seqprob.runtime.terminal import printable, to_json


def add_arguments(parser: Parser) -> None:
    options.add_model(parser)
    parser.add_flag("--json", "Print JSON.")


def run(args: Namespace) -> None:
    facts = _facts(options.load_model(args, args.model))
    if args.json:
        print(to_json(facts))
        return
    width = max(map(len, facts))
    for name, value in facts.items():
        shown = value if isinstance(value, str) else json.dumps(value)
        print(printable(f"{name:{width}}  {shown}"))


def _facts(model: Any) -> dict[str, Any]:
    tokenizer = model.vocabulary.tokenizer
    facts = {
        **describe_model(model),
        "vocabulary_size": len(model.vocabulary),
        "tokenizer": tokenizer.kind,
        "lowercase": tokenizer.lowercase,
        "nfc": tokenizer.nfc,
        "size_bytes": model.size_bytes,
    }
    if isinstance(model, sp.NGramLM):
        facts["ngrams"] = model.ngram_counts
        facts["bytes_per_ngram"] = round(model.size_bytes / sum(model.ngram_counts), 2)
        facts["quantized"] = model.backoff_tables.log_probs.codebook is not None
    if isinstance(model, sp.Tagger):
        facts["training_text"] = asdict(AmbiguityReport.of(model.tag_counts))
    return facts | (model.details if isinstance(model, SavedModel) else {})
