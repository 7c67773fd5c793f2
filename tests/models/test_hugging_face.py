import json
import math
from dataclasses import replace

import pytest
import torch

import seqprob as sp
from seqprob.cli.main import main
from seqprob.data import subwords
from tests.models.contract import close

transformers = pytest.importorskip("transformers")

TEXT = ["The café opened.", "Nobody came to it, so it shut again after a week or two.", "Oh"]
SPECIAL = {
    "Mistral": {"num_key_value_heads": 1, "sliding_window": 3},
    "Lfm2": {"num_key_value_heads": 1, "layer_types": ["conv", "full_attention"]},
}


@pytest.fixture(scope="module")
def gpt():
    try:
        return sp.load("hf:distilbert/distilgpt2")
    except OSError:
        pytest.skip("distilgpt2 cannot be fetched")


@pytest.fixture(scope="module", params=["GPT2", "Mistral", "Lfm2"])
def tiny(request):
    """A random network over bytes, with a window that the text overflows."""
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers

    pieces = ["<|endoftext|>", *sorted(pre_tokenizers.ByteLevel.alphabet())]
    backend = Tokenizer(models.BPE({piece: id_ for id_, piece in enumerate(pieces)}, []))
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.decoder = decoders.ByteLevel()
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=backend, eos_token=pieces[0])
    config = getattr(transformers, f"{request.param}Config")(
        vocab_size=264,
        hidden_size=16,
        intermediate_size=16,
        num_hidden_layers=2,
        num_attention_heads=2,
        max_position_embeddings=9,
        initializer_range=0.4,
        **SPECIAL.get(request.param, {}),
        bos_token_id=0,
        eos_token_id=0,
    )
    torch.manual_seed(0)
    return sp.HuggingFaceLM(transformers.AutoModelForCausalLM.from_config(config), tokenizer)


def test_distilgpt2_scores_as_transformers_does(gpt):
    tokenizer = transformers.AutoTokenizer.from_pretrained("distilbert/distilgpt2")
    ends = tokenizer.convert_tokens_to_ids(["<|endoftext|>", "Ċ", "ĊĊ"])
    total = 0
    for sentence, scores in zip(TEXT, gpt.score_tokens(TEXT), strict=True):
        ids = tokenizer("<|endoftext|>" + sentence, return_tensors="pt").input_ids
        table = gpt.network(ids).logits[0].detach().log_softmax(1)
        close(scores.log_probs[:-1], table[:-1].gather(1, ids[0, 1:, None])[:, 0])
        close(scores.log_probs[-1], table[-1, ends].logsumexp(0))
        total += float(scores.log_probs.sum())
    report = sp.perplexity(gpt, TEXT)
    assert report.bytes == len("\n".join(TEXT).encode()) + 1
    assert report.bits_per_byte == pytest.approx(-total / math.log(2) / report.bytes, 1e-5)


@pytest.mark.parametrize("bos", [True, False])
@torch.no_grad()
def test_sliding_windows_agree_with_stepping(tiny, bos):
    sentences = tiny.vocabulary.encode([*TEXT, ""])
    stepped = sp.LanguageModel.event_log_probs(tiny, sentences, bos)
    close(tiny.event_log_probs(sentences, bos), stepped)
    close(tiny.next_log_probs(TEXT, bos).logsumexp(1), torch.zeros(3))


@torch.no_grad()
def test_a_stream_in_pieces_agrees_with_stepping(tiny):
    sentences = replace(
        tiny.vocabulary.encode(TEXT * 2), documents=torch.tensor([0, 0, 0, 0, 1, 1])
    )
    expected, _ = sp.LanguageModel.stream_log_probs(tiny, sentences)
    first, carried = tiny.stream_log_probs(sentences.select(torch.arange(2)))
    rest, _ = tiny.stream_log_probs(sentences.select(torch.arange(2, 6)), carried)
    close(torch.cat([first, rest]), expected)
    assert not torch.allclose(expected, tiny.event_log_probs(sentences))


@torch.no_grad()
def test_a_row_goes_on_after_standing_still(tiny):
    state, (a, b) = tiny.start(2), tiny.vocabulary.encode("ab").ids.tolist()
    for step in range(12):
        state = tiny.advance(state, torch.tensor([a, b]), torch.tensor([True, step % 3 == 2]))
    state = tiny.reorder(state, torch.tensor([1, 0]))
    close(tiny.predict(state), tiny.next_log_probs(["b" * 4, "a" * 12]))


def test_loading_draws_no_bar_in_a_log(tiny, tmp_path, capsys):
    tiny.network.save_pretrained(tmp_path)
    capsys.readouterr()
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=subwords.encoder(tiny.vocabulary.tokenizer.definition),
        eos_token="<|endoftext|>",
    )
    close(sp.HuggingFaceLM(tmp_path, tokenizer).score("Oh"), tiny.score("Oh"))
    assert "%" not in capsys.readouterr().err


def test_pickled_weights_are_never_opened(tiny, tmp_path):
    tiny.network.config.save_pretrained(tmp_path)
    torch.save(tiny.network.state_dict(), tmp_path / "pytorch_model.bin")
    with pytest.raises(OSError, match="safetensors"):
        sp.load(f"hf:{tmp_path}")


def test_commands_for_saved_models_take_it_or_name_it(tiny, monkeypatch, capsys, tmp_path):
    monkeypatch.setattr(sp, "load", lambda *arguments, **options: tiny)
    assert main(["inspect", "hf:tiny", "--json"]) == 0
    facts = json.loads(capsys.readouterr().out)
    assert (facts["kind"], facts["vocabulary_size"]) == ("HuggingFaceLM", len(tiny.vocabulary))
    assert main(["convert", "hf:tiny", str(tmp_path / "lm.arpa")]) == 2
    assert "HuggingFaceLM; only n-gram models convert" in capsys.readouterr().err
