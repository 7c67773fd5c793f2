import pytest
import torch

import seqprob as sp
from tests.decoding.models import TEXT, fitted, network

PROMPTS = ["have a", "the dog ran from the", "a"]


def plainly(model, weight):
    """Fusion as its definition has it, from each row's whole text."""

    def process(input_ids, scores):
        rows = [row[::-1] for row in input_ids.tolist()]
        contexts = [row[: [*row, 0].index(0)][::-1] for row in rows]
        return scores + weight * model.next_log_probs(contexts)[:, : scores.shape[1]].to(scores)

    return process


def generate(processor, prompts, **settings):
    gpt, tokenizer = network()
    torch.manual_seed(0)
    inputs = tokenizer(prompts, padding=True, return_tensors="pt").to(gpt.device)
    out = gpt.generate(**inputs, logits_processor=[processor], max_new_tokens=14, **settings)
    return tokenizer.batch_decode(out, skip_special_tokens=True)


@pytest.mark.parametrize("order", [1, 2, 4, None])
def test_one_processor_serves_every_kind_of_search(order):
    model = (
        sp.HMM(3, iterations=2, vocabulary=network()[1])
        if order is None
        else sp.NGramLM(order, "witten_bell", vocabulary=network()[1])
    )
    processor = sp.FusionProcessor(model.fit(TEXT), 0.8)
    for settings in ({}, {"do_sample": True}, {"num_beams": 3, "num_return_sequences": 2}):
        expected = generate(plainly(model, 0.8), PROMPTS, **settings)
        assert generate(processor, PROMPTS, **settings) == expected


def test_a_heavy_weight_speaks_like_the_model_whatever_the_padding():
    processor = sp.FusionProcessor(fitted("bytes"), 10)
    together = generate(processor, PROMPTS)
    assert together[:2] == ["have a nice day", "the dog ran from the cat"]
    assert together == [generate(processor, [prompt])[0] for prompt in PROMPTS]


def test_padding_and_spare_ids_never_stand_for_the_added_special_tokens():
    model, size = fitted("bytes"), len(network()[1])
    processor = sp.FusionProcessor(model, 1, pad_token_id=size)
    fused = processor(torch.tensor([[size, size, 5]]), torch.zeros(1, size + 8).half())
    expected = model.next_log_probs([[5]])[0].cpu()
    assert torch.equal(fused[0, :size], expected[:size])
    assert (fused[0, size:] == expected[model.vocabulary.unk_id]).all()


def test_a_model_of_bare_ids_is_told_the_end_token():
    model = sp.NGramLM(2, "mle").fit([[1, 2], [1, 3]])
    processor = sp.FusionProcessor(model, 1, eos_token_id=9)
    fused = processor(torch.tensor([[9, 1], [1, 2], [1, 7]]), torch.zeros(3, 10)).exp()
    assert fused[0].tolist() == pytest.approx([0, 0, 0.5, 0.5, 0, 0, 0, 0, 0, 0])
    assert fused[1].tolist() == [0] * 9 + [1]
    assert fused[2].sum() > 0


def test_a_refit_between_calls_is_noticed():
    model = sp.NGramLM(4, "mle", vocabulary=sp.Vocabulary.fit([[5]])).fit([[1, 2, 3, 4]])
    processor = sp.FusionProcessor(model, 1)
    processor(torch.tensor([[1, 2]]), torch.zeros(1, 6))
    model.fit([[0, 1, 0, 2], [1, 2, 3, 5], [2, 3, 4]])
    assert processor(torch.tensor([[1, 2, 3]]), torch.zeros(1, 6))[0, 5] == 0


def test_a_model_over_other_ids_is_refused():
    with pytest.raises(ValueError, match="vocabulary="):
        generate(sp.FusionProcessor(fitted("words")), PROMPTS)
