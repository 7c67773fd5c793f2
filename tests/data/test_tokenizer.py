import json

import pytest

import seqprob as sp
from seqprob.data import as_corpus


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("It's 3.14, isn't it?  Yes!", ["It's 3.14 , isn't it ?", "Yes !"]),
        ("A wrapped\nline.\n\nA title\n \nMore", ["A wrapped line .", "A title", "More"]),
        (
            "Dr. J. Roe left the U.S. Army. So did I. Go",
            ["Dr. J. Roe left the U.S. Army .", "So did I .", "Go"],
        ),
        (
            '"Why?" he asked. "Because." Then...',
            ['" Why ? " he asked .', '" Because . "', "Then ..."],
        ),
        ("यह हिन्दी है। दूसरा वाक्य", ["यह हिन्दी है ।", "दूसरा वाक्य"]),
        ("你好。再见！", ["你 好 。", "再 见 ！"]),
        ("هل أنت هنا؟ نعم.", ["هل أنت هنا ؟", "نعم ."]),
        ("cafe\u0301\u00a0<unk> 👍🏽", ["cafe\u0301 <unk> 👍🏽"]),
    ],
)
def test_prose(text, expected):
    assert [" ".join(words) for words in as_corpus([text], sp.Tokenizer("prose"))] == expected


def test_characters_are_composed_and_gaps_are_one_token():
    expected = ["é", "<space>", "\u00a0", "b"]
    assert sp.Tokenizer("characters").split(" e\u0301 \t\u00a0b\n") == expected
    assert list(sp.Corpus.from_sentences([" e\u0301 \t\u00a0b ", " "], "characters")) == [
        expected,
        [],
    ]


@pytest.mark.parametrize("kind", ["whitespace", "prose", "characters"])
def test_the_tokenizer_is_saved_with_the_model(kind, tmp_path):
    text = ["Le CAFÉ est chaud.", "Le thé, lui, est froid."]
    lm = sp.NGramLM(tokenizer=sp.Tokenizer(kind, lowercase=True)).fit(text)
    for name in ("lm.safetensors", "lm.arpa"):
        lm.save(tmp_path / name)
        scores = sp.load(tmp_path / name).score_tokens("le cafe\u0301 EST chaud.")[0]
        assert not scores.unknown.any()
        assert float(scores.log_probs.sum()) == pytest.approx(float(lm.score(text[0])), abs=1e-4)


def test_a_model_takes_a_corpus_tokenizer_and_refuses_another():
    lm = sp.NGramLM().fit(sp.Corpus.from_sentences(["ab"], "characters"))
    assert lm.score_tokens("ba")[0].tokens == ["b", "a", "</s>"]
    with pytest.raises(ValueError, match="cut by a whitespace tokenizer"):
        sp.perplexity(lm, sp.Corpus.from_sentences(["ab"]))


def test_subwords_keep_their_ids_and_travel_in_the_file(subword_tokenizer, tmp_path):
    tokenizers = pytest.importorskip("tokenizers")
    for source in (subword_tokenizer, tokenizers.Tokenizer.from_file(str(subword_tokenizer))):
        for option in ("vocabulary", "tokenizer"):
            sp.NGramLM(**{option: source}).fit(["the cats sat", "the dog"]).save(tmp_path / "lm")
            vocabulary = sp.load(tmp_path / "lm").vocabulary
            assert (len(vocabulary), vocabulary.eos_id, vocabulary.unk_id) == (9, 1, 4)
            assert vocabulary.encode("the dogs yak").ids.tolist() == [0, 7, 3, 4]
            assert vocabulary.encode(["dogs", "the"]).ids.tolist() == [7, 3, 0]


def test_an_unknown_tokenizer_lists_the_choices():
    with pytest.raises(ValueError, match="whitespace, prose, characters"):
        sp.NGramLM(tokenizer="words")


def test_a_flag_is_one_token_of_prose():
    assert sp.Tokenizer("prose").split("🇩🇪🇫🇷a") == ["🇩🇪", "🇫🇷", "a"]


@pytest.mark.parametrize("kind", ["whitespace", "characters"])
def test_thousands_of_accents_on_one_letter_are_refused_at_once(kind):
    assert len(sp.Vocabulary.fit(["a" + "\u0316\u0301" * 400], kind)) > 3
    with pytest.raises(ValueError, match="accents on one character"):
        sp.Vocabulary.fit(["a" + "\u0316\u0301" * 500_000], kind)


@pytest.mark.parametrize(
    "change",
    [
        {"normalizer": {"type": "Precompiled", "precompiled_charsmap": ""}},
        {"model": {"type": "WordLevel", "vocab": {"a": 0}, "unk_token": "missing"}},
    ],
)
def test_a_damaged_subword_tokenizer_is_a_value_error(subword_tokenizer, change):
    pytest.importorskip("tokenizers")
    subword_tokenizer.write_text(json.dumps(json.loads(subword_tokenizer.read_text()) | change))
    with pytest.raises(ValueError, match="tokenizer"):
        sp.Corpus.from_sentences(["b"], subword_tokenizer)
