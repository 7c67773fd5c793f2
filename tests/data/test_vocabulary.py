import pytest
import torch

import seqprob as sp

TEXT = ["c b a a <unk>", "<s> a b d </s>"]
SPECIALS = ["<unk>", "<s>", "</s>"]


@pytest.mark.parametrize(
    ("cut", "words"), [({}, "abcd"), ({"min_count": 2}, "ab"), ({"max_size": 3}, "abc")]
)
def test_words_are_kept_by_frequency(cut, words):
    assert sp.Vocabulary.fit(TEXT, **cut).words == [*SPECIALS, *words]


def test_spellings_are_merged_before_they_are_counted():
    vocabulary = sp.Vocabulary.fit(["É e\u0301 x"], sp.Tokenizer(lowercase=True), min_count=2)
    assert vocabulary.words == [*SPECIALS, "é"]
    assert (vocabulary["E\u0301"], vocabulary["x"]) == (3, vocabulary.unk_id)
    assert "É" in vocabulary
    assert "x" not in vocabulary


def test_words_outside_a_fixed_list_train_unk(write):
    path = write("words.txt", "\ufeffb\r\n\r\na \r\nb")
    for source in (path, ["b", "a"]):
        lm = sp.NGramLM(1, "mle", vocabulary=source).fit(TEXT)
        assert lm.vocabulary.words == ["b", "a", *SPECIALS]
        assert lm.next_log_probs("")[0].exp().tolist() == pytest.approx([0.2, 0.3, 0.3, 0, 0.2])


def test_a_word_list_with_more_on_a_line_is_refused(write):
    with pytest.raises(ValueError, match="line 2"):
        sp.Vocabulary.read(write("words.txt", "a\nb 17\n"))


def test_outside_ids_stay_and_missing_specials_are_added():
    vocabulary = sp.Vocabulary.of({"b": 3, "<|endoftext|>": 1, "a": 0})
    assert [vocabulary[word] for word in ("a", "</s>", "b", "<unk>", "<s>")] == [0, 1, 3, 4, 5]
    with pytest.raises(ValueError, match="same id"):
        sp.Vocabulary.of({"a": 0, "b": 0})
    with pytest.raises(ValueError, match="'a' twice"):
        sp.Vocabulary(["a", "b", "a"])


def test_integers_are_ids():
    lm = sp.NGramLM(2, "mle").fit([[5, 2], torch.tensor([5, 0])])
    assert lm.log_probs(torch.tensor([[5, 2]]))[0].exp().tolist() == pytest.approx([1, 0.5, 1])
    with pytest.raises(ValueError, match="an id"):
        lm.score([[99]])


@pytest.mark.parametrize("odd_word", ["plain", "two words", "", " padded"])
def test_large_batches_are_encoded_like_small_ones(odd_word):
    words = [odd_word, *(f"w{i}" for i in range(40_000))]
    vocabulary = sp.Vocabulary(words)
    sentences = [f"w{i} padded <s> w{i + 1}" for i in range(39_999)]
    unk = vocabulary.unk_id
    expected = [id_ for i in range(39_999) for id_ in (i + 1, unk, unk, i + 2)]
    assert vocabulary.encode(sentences).ids.tolist() == expected
    assert vocabulary.encode([words]).ids.tolist() == list(range(len(words)))


def test_a_lower_cased_corpus_needs_a_lower_casing_vocabulary():
    corpus = sp.Corpus.from_sentences(["The"], sp.Tokenizer(lowercase=True))
    with pytest.raises(ValueError, match="lower-casing"):
        sp.NGramLM(vocabulary=["the"]).fit(corpus)


def test_a_union_can_reach_all_its_words():
    parts = [sp.Vocabulary(["é"]), sp.Vocabulary(["e\u0301"], sp.Tokenizer(nfc=False))]
    union, maps = sp.Vocabulary.union(parts)
    assert [union["é"], union["e\u0301"]] == [int(word_map[0]) for word_map in maps] == [0, 4]
