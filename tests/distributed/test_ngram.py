"""N-gram counting and smoothing, shared among ranks."""

import pytest

import seqprob as sp
from seqprob.models.ngram.partitioned.merging import Merger
from seqprob.runtime import ranks
from tests.models.ngram.parts import assert_same_model, small_parts
from tests.samples import zipf_sentences

TRAIN, VALID = zipf_sentences(700, seed=4, words=600), zipf_sentences(150, seed=1, words=700)


def fit(train, valid, settings):
    with sp.distributed(), small_parts(run=1000, part=700, page=600):
        return sp.NGramLM(**settings).fit(train, valid).state_dict()


def check(group, train, valid=None, **settings):
    expected = sp.NGramLM(**settings).fit(train, valid)
    for state in group.run(fit, train, valid, settings):
        found = sp.NGramLM()
        found.load_state_dict(state)
        assert_same_model(found, expected)


@pytest.mark.parametrize(
    ("valid", "settings"),
    [
        (None, {"order": 4, "cutoffs": [0, 1]}),
        (None, {"smoothing": "pitman_yor"}),
        (VALID, {"smoothing": {"name": "kneser_ney_backoff", "tune": True}}),
        (None, {"order": 4, "smoothing": "good_turing", "vocabulary": ["w1", "w0", "w8"]}),
    ],
    ids=["cutoffs", "tuned", "valid", "fixed"],
)
def test_every_rank_gets_the_model_of_one_process(group, valid, settings):
    check(group, TRAIN, valid, **settings)


def test_ranks_without_text_or_ngrams(three):
    check(three, ["a"], order=5)
    check(three, ["a b"], order=1)


def test_a_line_that_spans_the_ranks(three, write):
    check(three, write("train.txt", " ".join(f"the {line}" for line in TRAIN)))


def held_ngrams(output):
    merge_all, held = Merger.merge_all, []

    def spy(*arguments):
        shards = merge_all(*arguments)
        held.extend(len(shard.keys) for shard in shards)
        return shards

    with sp.distributed(), pytest.MonkeyPatch.context() as patch:
        patch.setattr(Merger, "merge_all", spy)
        sp.NGramLM(3).fit_to_file(f"{output}/{ranks.rank()}.arpa", TRAIN)
    return held


def test_the_counts_are_shared_out_and_only_the_first_rank_writes(three, tmp_path):
    held, expected = three.run(held_ngrams, str(tmp_path)), sp.NGramLM(3).fit(TRAIN)
    for shares, total in zip(zip(*held, strict=True), expected.ngram_counts[1:], strict=True):
        assert sum(shares) == total
        assert max(shares) < total / 2
    assert [path.name for path in tmp_path.iterdir()] == ["0.arpa"]
    expected.save(tmp_path / "expected.arpa")
    assert (tmp_path / "0.arpa").read_text() == (tmp_path / "expected.arpa").read_text()
