"""Two ranks, three ranks and ranks without data give what one process gives."""

import io
import json
from contextlib import ExitStack
from unittest import mock

import pytest
import torch

import seqprob as sp
from seqprob.models.hmm import baum_welch
from seqprob.runtime import ranks
from tests.distributed.harness import run_command
from tests.models.taggers.samples import TEST, TRAIN
from tests.samples import C0, zipf_sentences

BLOCK_SIZES = [
    "seqprob.cli.tag._BLOCK_BYTES",
    "seqprob.evaluation.accuracy._BLOCK_BYTES",
    "seqprob.evaluation.scoring._SHARED_BYTES",
    "seqprob.decoding.surprisal_tables._BLOCK_BYTES",
]


def in_small_blocks(*argv):
    with ExitStack() as stack:
        for name in BLOCK_SIZES:
            stack.enter_context(mock.patch(name, 300))
        return run_command(*argv)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ranks")
    texts = {
        "train.txt": zipf_sentences(400, seed=0),
        "test.txt": ["", *zipf_sentences(90, seed=1), "", "new words"],
        "tiny.txt": C0[:1],
        "words.txt": [" ".join(word for word, _ in sentence) for sentence in [*TEST, []] * 2],
    }
    for name, lines in texts.items():
        (folder / name).write_text("".join(f"{line}\n" for line in lines))
    sp.Corpus.from_sentences(TEST).write(folder / "test.conllu")
    sp.Corpus.from_sentences(TEST[:1]).write(folder / "tiny.tagged")
    sp.NGramLM(3).fit(folder / "train.txt").save(folder / "lm")
    sp.HMMTagger().fit(TRAIN[:15]).save(folder / "tagger")
    return lambda line: [folder / w if (folder / w).exists() else w for w in line.split()]


def together(group, argv):
    first, *others = group.run(in_small_blocks, *argv)
    assert others == [(first.status, "", "")] * len(others), first
    return first


@pytest.mark.parametrize(
    "line",
    [
        "score lm test.txt",
        "score lm tiny.txt",
        "tag tagger words.txt tiny.txt",
        "tag tagger words.txt --input prose --format conllu",
        "tag tagger test.conllu",
        "tag tagger tiny.txt",
        "eval tagger test.conllu --json",
        "eval tagger tiny.tagged --json",
    ],
)
def test_the_output_is_that_of_one_process(group, files, line):
    expected = run_command(*files(line))
    assert (expected.status, bool(expected.out)) == (0, True)
    assert together(group, files(line))[:2] == expected[:2]


@pytest.mark.parametrize("text", ["test.txt", "tiny.txt"])
def test_perplexity(group, files, text):
    argv = files(f"eval lm {text} --json")
    found, expected = (json.loads(out) for _, out, _ in (together(group, argv), run_command(*argv)))
    for name, value in expected.items():
        assert found[name] == (pytest.approx(value, 1e-9) if isinstance(value, float) else value)


@pytest.mark.parametrize(
    "line",
    [
        "fit ngram train.txt --order 4",
        "fit ngram tiny.txt --smoothing witten_bell",
        "fit hmm train.txt --states 5 --iterations 12 --valid test.txt --restarts 2",
        "fit hmm tiny.txt --states 2 --iterations 3 --valid tiny.txt",
    ],
)
def test_the_model_is_that_of_one_process(group, files, line, tmp_path):
    assert run_command(*files(line), "--output", tmp_path / "one").status == 0
    assert together(group, [*files(line), "--output", tmp_path / "all"]).status == 0
    one, shared = (sp.load(tmp_path / name) for name in ("one", "all"))
    assert one.vocabulary == shared.vocabulary
    torch.testing.assert_close(
        dict(shared.named_buffers()), dict(one.named_buffers()), atol=1e-4, rtol=0
    )
    assert sorted(path.name for path in tmp_path.iterdir()) == ["all", "one"]


def work_done():
    """The sentences that this rank counts or tags itself, and the results."""
    tagger = sp.UnigramTagger().fit(TRAIN)
    with (
        sp.distributed(),
        mock.patch(BLOCK_SIZES[1], 300),
        mock.patch.object(tagger, "best_tags", wraps=tagger.best_tags) as tagging,
        mock.patch.object(baum_welch, "expected_counts", wraps=baum_welch.expected_counts) as steps,
    ):
        report = sp.accuracy(tagger, sp.Corpus.from_sentences(TEST))
        history = sp.HMM(2, iterations=2).fit(zipf_sentences(30, seed=0)).history
    tagged = sum(len(call.args[0]) for call in tagging.call_args_list)
    return tagged, len(steps.call_args.args[1]), report.accuracy, history


def test_each_sentence_goes_to_one_rank_and_all_get_the_result(three):
    tagged, counted, accuracies, histories = zip(*three.run(work_done), strict=True)
    _, _, accuracy, history = work_done()
    assert (sum(tagged), counted) == (len(TEST), (10, 10, 10))
    assert min(tagged) > 0
    assert set(accuracies) == {accuracy}
    assert histories[0] == histories[1] == histories[2] == pytest.approx(history)


def nested_fits():
    """Models that fit other models and measure perplexity as they go."""
    train, valid = zipf_sentences(150, seed=0), zipf_sentences(30, seed=1)
    with sp.distributed():
        parts = [sp.ClassLM(classes=4, order=2), sp.NGramLM(2, "jelinek_mercer"), sp.HMM(2, 3)]
        mixture = sp.MixtureLM([part.fit(train, valid) for part in parts]).fit(valid=valid)
        if ranks.is_first():
            with ranks.alone():
                sp.perplexity(sp.NGramLM(2).fit(train), valid)
        report = sp.perplexity(mixture, valid)
    return report.tokens, report.perplexity


def test_nested_fits_neither_hang_nor_count_twice(two):
    assert two.run(nested_fits) == [pytest.approx(nested_fits(), rel=1e-4)] * 2


def with_input(text, *argv):
    with mock.patch("sys.stdin", io.TextIOWrapper(io.BytesIO(text.encode()))):
        return run_command(*argv)


@pytest.mark.parametrize("line", ["tag tagger", "score lm", "score lm -", "inspect lm"])
def test_the_first_rank_takes_pipes_and_other_commands_alone(two, files, line):
    first, second = two.run(with_input, "Zed see\n", *files(line))
    assert first[:2] == with_input("Zed see\n", *files(line))[:2]
    assert "the first rank works alone" in first.err
    assert second == (0, "", "")


def test_a_bad_line_in_one_share_is_one_line_from_the_first_rank(three, files, write):
    lines = files("test.conllu")[0].read_text().splitlines(keepends=True)
    for number in (15, 26):  # in the blocks of different ranks
        path = write("bad.conllu", "".join([*lines[:number], "1\tshort\n", *lines[number:]]))
        for command in ("tag", "eval"):
            status, _, err = together(three, [command, *files("tagger"), path])
            assert (status, err.count("\n")) == (2, 1)
            assert f"bad.conllu, line {number + 1}: expected 10 columns" in err


def test_mistaken_options_and_help_are_printed_once(two):
    assert two.command("eval", "--nonsense").err.count("\n") == 1
    assert two.command("--help") == run_command("--help")
