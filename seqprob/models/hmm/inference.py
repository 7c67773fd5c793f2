"""The hidden states of sentences: decoded, weighed, scored or drawn."""

from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from seqprob import ops
from seqprob.data import Packed
from seqprob.models.hmm.parameters import Parameters
from seqprob.ops.chain.symbols import padded_batches
from seqprob.ops.segments import offsets_of


class Decoding(NamedTuple):
    states: list[list[str]]
    """Each sentence's likeliest states, by name. An impossible sentence has none."""
    log_probs: Tensor
    """`[B]`: log P(sentence, those states)."""


def _batches(
    parameters: Parameters, sentences: Packed
) -> Iterator[tuple[Tensor, Tensor, Tensor, tuple[Tensor, ...]]]:
    """Sentence indices, token indices, the mask that unpads, and the arguments for `ops`."""
    for members, positions, chains in padded_batches(parameters.chains(sentences)):
        emissions, transitions, initial, final, lengths = chains
        inside = chains.inside()
        arguments = emissions, transitions[0, 0], initial[0], final[0], lengths
        yield members, positions[inside], inside, arguments


def best_states(parameters: Parameters, sentences: Packed) -> tuple[Tensor, Tensor]:
    """Each token's state `[N]`, -1 in an impossible sentence, and the joint log-probabilities."""
    states = sentences.offsets.new_empty(len(sentences.ids))
    scores = parameters.transitions[-1, -1].repeat(len(sentences))
    for members, tokens, inside, arguments in _batches(parameters, sentences):
        paths, scores[members] = ops.viterbi(*arguments)
        states[tokens] = paths[inside]
    return states, scores


def state_posteriors(parameters: Parameters, sentences: Packed) -> Tensor:
    """`[N, S]`: P(a token's state | its sentence)."""
    posteriors = parameters.emissions.new_empty(len(sentences.ids), parameters.emissions.shape[1])
    for _, tokens, inside, arguments in _batches(parameters, sentences):
        posteriors[tokens] = ops.marginals(*arguments)[inside]
    return posteriors


def joint_log_probs(parameters: Parameters, sentences: Packed, states: Tensor) -> Tensor:
    """`[B]`, float64: log P(sentence, `states[N]`)."""
    path = Packed(states.int(), sentences.offsets)
    stream = path.events(len(parameters.transitions) - 1).long()
    events = parameters.transitions[stream.roll(1), stream].double()
    events[stream < len(parameters.transitions) - 1] += parameters.emissions[sentences.ids, states]
    return sentences.sum_events(events)


def draw(
    parameters: Parameters,
    ends: bool,
    count: int,
    max_length: int,
    generator: torch.Generator | None,
) -> tuple[Packed, Tensor]:
    """Sentences drawn from the model, and their states `[N]`."""
    arcs, device = parameters.transitions.exp(), parameters.transitions.device
    boundary = len(arcs) - 1
    if not ends:
        arcs[:, boundary] = 0
    state = torch.full((count,), boundary, device=device)
    columns: list[Tensor] = []
    running = torch.ones(count, dtype=torch.bool, device=device)
    while not columns or (len(columns) < max_length and running.any()):
        state = torch.multinomial(arcs[state], 1, generator=generator)[:, 0]
        running &= state != boundary
        columns.append(state.where(running, -1))
    padded = torch.stack(columns, 1)
    states = padded[padded >= 0]
    words = torch.empty_like(states)
    for number in states.unique().tolist():
        places, weights = states == number, parameters.emissions[:, number].exp()
        words[places] = torch.multinomial(weights, int(places.sum()), True, generator=generator)
    return Packed(words.int(), offsets_of((padded >= 0).sum(1))), states
