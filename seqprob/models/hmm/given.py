"""Checks of what a user or a file gives: probability tables and tag dictionaries."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from seqprob.data import Vocabulary
from seqprob.models.hmm.parameters import Parameters

_SLACK = 1e-3  # for tables that were printed with few digits


def _probabilities(name: str, value: Any, shape: tuple[int | None, ...]) -> Tensor:
    try:
        table = torch.as_tensor(value, dtype=torch.float64).detach().cpu()
    except (TypeError, ValueError, RuntimeError) as error:
        raise ValueError(f"{name} must be a table of numbers: {error}") from error
    fits = table.ndim == len(shape) and all(
        size > 0 and wanted in (None, size) for size, wanted in zip(table.shape, shape, strict=True)
    )
    if not fits:
        wanted = ", ".join("any" if size is None else str(size) for size in shape)
        raise ValueError(f"{name} must have the shape [{wanted}], not {list(table.shape)}")
    if not ((table >= 0) & (table <= 1 + _SLACK)).all():
        raise ValueError(f"{name} must hold probabilities from 0 to 1, not logs or counts")
    return table


def tables_of(
    initial: Any, transitions: Any, emissions: Any, final: Any, partial: bool
) -> Parameters:
    """Log tables from the arguments of `HMM.from_tables`, with a row for each symbol."""
    initial = _probabilities("initial", initial, (None,))
    states = len(initial)
    transitions = _probabilities("transitions", transitions, (states, states))
    emissions = _probabilities("emissions", emissions, (states, None))
    ends = torch.ones(states) if final is None else _probabilities("final", final, (states,))
    sums = {"initial": initial.sum(0, keepdim=True), "each row of emissions": emissions.sum(1)}
    if final is None:
        sums["each row of transitions"] = transitions.sum(1)
    else:
        sums["each row of transitions, with its entry in final,"] = transitions.sum(1) + ends
    for name, totals in sums.items():
        wrong = (totals > 1 + _SLACK) | ((totals < 1 - _SLACK) & (not partial))
        if wrong.any():
            total = float(totals[wrong][0])
            advice = "; for an excerpt of larger tables, pass partial=True" if total < 1 else ""
            raise ValueError(f"{name} must sum to 1, not {total:.6g}{advice}")
    arcs = torch.full((states + 1, states + 1), float(final is None), dtype=torch.float64)
    arcs[:-1, :-1], arcs[-1, :-1], arcs[:-1, -1] = transitions, initial, ends
    return Parameters(arcs.log(), emissions.T.log())


def sums_to_one(parameters: Parameters, end: bool) -> bool:
    arcs = parameters.transitions if end else parameters.transitions[:, :-1]
    totals = torch.cat([arcs.logsumexp(1), parameters.emissions.logsumexp(0)])
    return bool((totals.abs() < 2 * _SLACK).all())


def distinct_names(name: str, values: Iterable[str] | None, count: int) -> list[str]:
    """`count` different strings; by default, the numbers from 0."""
    names = list(map(str, range(count)) if values is None else values)
    if not all(isinstance(one, str) for one in names) or not len(names) == len(set(names)) == count:
        raise ValueError(f"{name} must be {count} different strings")
    return names


def checked_lexicon(lexicon: Any) -> dict[str, list[str]] | None:
    if lexicon is None:
        return None
    if not isinstance(lexicon, Mapping) or not lexicon:
        raise ValueError("lexicon must map words to lists of the states that may emit them")
    for word, tags in lexicon.items():
        listed = isinstance(tags, Sequence | set | frozenset) and not isinstance(tags, str)
        if not listed or not tags or not all(isinstance(name, str) for name in (word, *tags)):
            raise ValueError(f"lexicon must give {word!r} a list of state names, not {tags!r}")
    return {word: sorted(set(tags)) for word, tags in lexicon.items()}


def allowed_emissions(
    vocabulary: Vocabulary, names: list[str], lexicon: Mapping[str, Sequence[str]] | None
) -> Tensor:
    """`[V, S]`: whether a state may emit a word. Any may emit one that the lexicon lacks."""
    allowed = torch.ones(len(vocabulary), len(names), dtype=torch.bool)
    numbers = {name: number for number, name in enumerate(names)}
    known = [(word, tags) for word, tags in (lexicon or {}).items() if word in vocabulary]
    if pairs := [(vocabulary[word], numbers[tag]) for word, tags in known for tag in tags]:
        words, states = torch.tensor(pairs).T
        allowed[words] = False
        allowed[words, states] = True
    allowed[[vocabulary.bos_id, vocabulary.eos_id]] = False
    return allowed
