"""The tests that every language model inherits. A subclass gives `make`."""

import copy
import math
import pickle
import random
from dataclasses import replace

import pytest
import torch
from safetensors import safe_open
from safetensors.torch import save_file
from torch.testing import assert_close

import seqprob as sp
from tests.conftest import DEVICES

PROBES = ["the cat sat", "", "dog", "a zzz saw the <unk> cat", "the the the the the the the the a"]


def toy_sentences(count, seed):
    """A tiny grammar with some words seen once."""
    draw = random.Random(seed)

    def phrase():
        noun = draw.choice(["cat", "cat", "dog", "dog", "bird", "fish"])
        noun = f"rare{draw.randrange(10**6)}" if draw.random() < 0.03 else noun
        return [draw.choice(["the", "the", "a"]), *["old"] * (draw.random() < 0.3), noun]

    def predicate():
        return [draw.choice(["sat", "ran"])] if draw.random() < 0.5 else ["saw", *phrase()]

    return [" ".join(phrase() + predicate()) for _ in range(count)]


TRAIN, TEST = toy_sentences(300, seed=0), toy_sentences(40, seed=1)


def close(actual, expected):
    assert_close(actual.double().cpu(), expected.double().cpu(), atol=2e-4, rtol=1e-4)


def padded(model, sentences, fill=0):
    packed = model.vocabulary.encode(sentences).to(model.device)
    return packed.padded(fill), packed.lengths


class Owner(torch.nn.Module):
    def __init__(self, model):
        super().__init__()
        self.lm = model


class LanguageModelContract:
    def make(self, **kwargs):
        """A small unfitted model. `kwargs` may hold `vocabulary` and `tokenizer`."""
        raise NotImplementedError

    @pytest.fixture(scope="class", params=DEVICES)
    @classmethod
    def model(cls, request):
        return cls().make().to(request.param).fit(TRAIN)

    def test_it_learns_the_grammar(self, model):
        assert sp.perplexity(model, TEST).perplexity < len(model.vocabulary) / 3
        assert model.score("the cat sat") > model.score("sat cat the")

    @pytest.mark.parametrize("bos", [True, False])
    def test_next_words_sum_to_one_and_all_but_bos_have_mass(self, model, bos):
        log_probs = model.next_log_probs(PROBES, bos=bos)
        assert log_probs.shape == (len(PROBES), len(model.vocabulary))
        close(log_probs.logsumexp(1), torch.zeros(len(PROBES)))
        assert (log_probs[:, model.vocabulary.bos_id] == -math.inf).all()
        assert (log_probs.isfinite().sum(1) == len(model.vocabulary) - 1).all()

    @pytest.mark.parametrize("bos", [True, False])
    def test_token_scores_follow_the_chain_rule(self, model, bos):
        for sentence, scores in zip(PROBES, model.score_tokens(PROBES, bos=bos), strict=True):
            words = sentence.split()
            assert scores.tokens == [*words, "</s>"]
            table = model.next_log_probs([words[:i] for i in range(len(words) + 1)], bos=bos)
            ids = [model.vocabulary[token] for token in scores.tokens]
            close(scores.log_probs, table[range(len(ids)), ids])
            close(model.score(sentence, bos=bos)[0], scores.log_probs.sum())
            close(model.score(sentence, bos=bos, eos=False)[0], scores.log_probs[:-1].sum())

    def test_a_batch_scores_as_its_sentences_do_alone(self, model):
        sentences = PROBES + PROBES
        close(model.score(sentences), torch.cat([model.score(one) for one in sentences]))
        close(model.score([one.split() for one in sentences]), model.score(sentences))

    def test_an_empty_batch_gives_empty_results(self, model):
        assert model.score([]).shape == (0,)
        assert model.next_log_probs([]).shape == (0, len(model.vocabulary))
        assert model.log_probs(torch.zeros(0, 4, dtype=torch.long)).shape == (0, 5)

    @pytest.mark.parametrize("fill", [0, -1, 4, 10**6])
    def test_padding_does_not_leak(self, model, fill):
        ids, lengths = padded(model, PROBES, fill)
        log_probs = model.log_probs(ids, lengths).detach()
        assert log_probs.shape == (len(PROBES), ids.shape[1] + 1)
        for row, scores in zip(log_probs, model.score_tokens(PROBES), strict=True):
            close(row[: len(scores.tokens)], scores.log_probs)
            assert not row[len(scores.tokens) :].any()

    def test_bad_ids_and_lengths_are_refused(self, model):
        ids, lengths = padded(model, PROBES)
        for bad in [(ids + 10**6, lengths), (ids.float(), lengths), (ids, lengths + 1), (ids[0],)]:
            with pytest.raises(ValueError, match=r"id|lengths"):
                model.log_probs(*bad)

    def test_markers_are_scored_once_and_are_unknown_inside_a_line(self, model):
        close(model.score("<s> the cat sat </s>"), model.score("the cat sat"))
        close(model.score("the <s> cat </s> sat"), model.score("the zzz cat <unk> sat"))

    def test_markers_around_ids_are_scored_once(self, model):
        ids = [model.vocabulary[word] for word in ("<s>", "the", "cat", "</s>")]
        close(model.score([ids, ids[1:], ids[:-1]]), model.score(["the cat"] * 3))
        assert model.score_tokens([ids])[0].tokens == ["the", "cat", "</s>"]

    def test_sampling_goes_on_when_a_row_has_ended(self, model):
        ids = torch.tensor([model.vocabulary["the"], model.vocabulary.eos_id])
        drawn = model.sample_next(model.advance(model.start(2), ids))
        assert drawn.shape == (2,)
        assert (drawn != model.vocabulary.bos_id).all()

    def test_states_advance_stand_still_and_reorder(self, model):
        the, cat = (torch.tensor([model.vocabulary[w]] * 3) for w in ("the", "cat"))
        start = model.start(3)
        before = model.predict(start).detach().clone()
        state = model.advance(start, the, torch.tensor([True, True, False]))
        state = model.advance(state, cat.index_fill(0, torch.tensor(1), -1), torch.arange(3) != 1)
        state = model.reorder(state, torch.tensor([2, 0, 0, 1]))
        expected = model.next_log_probs(["cat", "the cat", "the cat", "the"])
        close(model.predict(state).detach(), expected)
        close(model.predict(start).detach(), before)

    def test_steps_agree_with_one_step_at_a_time(self, model):
        ids = model.vocabulary.encode([" ".join(TRAIN[:9])]).ids[:24].long().view(2, 12)
        state = start = model.start(2)
        for column in ids.to(model.device).T:
            state = model.step(state, column)
        at_once = model.steps(start, ids.to(model.device))
        close(model.predict(at_once).detach(), model.predict(state).detach())

    def test_top_k_is_the_top_of_the_distribution(self, model):
        log_probs, ids = model.top_k(model.state_after(PROBES), 3)
        table = model.next_log_probs(PROBES)
        close(log_probs.detach(), table.topk(3).values)
        close(log_probs.detach(), table.gather(1, ids))

    def test_samples_follow_the_distribution(self, model):
        draws, generator = 20_000, torch.Generator(model.device).manual_seed(0)
        state = model.reorder(model.state_after("the"), torch.zeros(draws, dtype=torch.long))
        seen = model.sample_next(state, generator).bincount(minlength=len(model.vocabulary))
        assert (seen / draws - model.next_log_probs("the")[0].exp()).abs().max() < 0.015

    def test_a_long_sentence_is_scored_whole(self, model):
        words = " ".join(TRAIN).split()[:700]
        scores = model.score_tokens([words])[0].log_probs
        assert len(scores) == 701
        close(scores[-1], model.next_log_probs([words])[0, model.vocabulary.eos_id])

    def test_the_evaluator_pools_the_scores(self, model):
        report, events = sp.perplexity(model, TEST), sum(len(s.split()) + 1 for s in TEST)
        assert report.tokens == events
        assert report.perplexity == pytest.approx(math.exp(-model.score(TEST).sum() / events), 1e-5)

    @torch.no_grad()
    def test_a_stream_follows_the_chain_rule_and_forgets_other_documents(self, model):
        sentences = model.vocabulary.encode(TEST[:6] + PROBES)
        sentences = replace(sentences, documents=(torch.arange(11) > 6).long()).to(model.device)
        first, carried = model.stream_log_probs(sentences.select(torch.arange(3)))
        rest, _ = model.stream_log_probs(sentences.select(torch.arange(3, 11)), carried)
        stream = torch.cat([first, rest])
        close(stream, sp.LanguageModel.stream_log_probs(model, sentences)[0])
        alone, _ = model.stream_log_probs(sentences.select(torch.arange(7, 11)))
        close(stream[-len(alone) :], alone)
        state = model.next_sentence(model.state_after(PROBES))
        close(model.predict(state).logsumexp(1), torch.zeros(len(PROBES)))

    def test_sentence_calls_use_no_dropout_and_keep_the_mode(self, model):
        training = copy.deepcopy(model).train()
        scores = training.score(PROBES)
        close(scores, model.score(PROBES))
        assert not scores.requires_grad
        assert all(module.training for module in training.modules())

    def test_it_saves_and_loads(self, model, tmp_path):
        model.save(tmp_path / "lm.safetensors")
        loaded = sp.load(tmp_path / "lm.safetensors", device=model.device)
        assert type(loaded) is type(model)
        assert (loaded.vocabulary, loaded.settings()) == (model.vocabulary, model.settings())
        assert loaded.size_bytes == model.size_bytes
        close(loaded.score(PROBES), model.score(PROBES))
        loaded.save(tmp_path / "lm.safetensors")  # over the file that it is mapped from
        close(loaded.score(PROBES), sp.load(tmp_path / "lm.safetensors").score(PROBES))
        assert [path.name for path in tmp_path.iterdir()] == ["lm.safetensors"]

    def test_a_file_with_a_shortened_or_missing_tensor_is_refused(self, model, tmp_path):
        model.save(tmp_path / "good")
        with safe_open(tmp_path / "good", "pt") as file:
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
            metadata = file.metadata()
        for name, tensor in tensors.items():
            others = {key: value for key, value in tensors.items() if key != name}
            shortened = [others | {name: tensor[:-1]}] if tensor.ndim and len(tensor) else []
            for damaged in [others, *shortened]:
                save_file(damaged, tmp_path / "bad", metadata)
                with pytest.raises(ValueError, match="damaged"):
                    sp.load(tmp_path / "bad")

    def test_a_parents_state_dict_loads_into_an_unfitted_model(self, model, tmp_path):
        torch.save(Owner(model).state_dict(), tmp_path / "checkpoint")
        owner = Owner(self.make())
        owner.load_state_dict(torch.load(tmp_path / "checkpoint", "cpu", weights_only=True))
        close(owner.lm.score(PROBES), model.score(PROBES))

    def test_it_pickles(self, model):
        close(pickle.loads(pickle.dumps(model)).score(PROBES), model.score(PROBES))

    def test_a_parents_half_precision_leaves_tables_exact(self, model):
        halved = Owner(copy.deepcopy(model)).half().lm
        tolerance = 0.1 if list(model.parameters()) else 0
        assert (halved.score(PROBES) - model.score(PROBES)).abs().max() <= tolerance

    def test_it_adopts_outside_ids(self):
        ids = {"cat": 0, "</s>": 1, "never": 2, "the": 3, "sat": 4, "<unk>": 5, "dog": 6}
        model = self.make(vocabulary=ids).fit(TRAIN[:60], valid=TEST)
        assert {word: model.vocabulary[word] for word in ids} == ids
        log_probs = model.next_log_probs(PROBES)
        close(log_probs.logsumexp(1), torch.zeros(len(PROBES)))
        assert log_probs[:, :7].isfinite().all()
        close(
            model.log_probs(torch.tensor([[3, 0, 4]])).detach().sum(1), model.score("the cat sat")
        )

    @pytest.mark.parametrize("corpus", [["a"], ["a b", "a b"]])
    def test_a_tiny_corpus_gives_a_distribution(self, corpus):
        model = self.make().fit(corpus)
        close(model.next_log_probs(["", "a", "zzz"]).logsumexp(1), torch.zeros(3))
        assert model.score("zzz a").isfinite().all()

    def test_a_second_fit_repeats_the_first_and_forgets_others(self):
        first = self.make().fit(TRAIN[:60])
        with torch.inference_mode():
            second = self.make().fit(["x y z", "y z"]).fit(TRAIN[:60])
        assert torch.equal(first.score(PROBES), second.score(PROBES))

    def test_an_unfitted_model_says_so(self, tmp_path):
        model = self.make()
        for call in (
            lambda: model.score("a"),
            lambda: model.start(1),
            lambda: model.save(tmp_path / "lm"),
        ):
            with pytest.raises(ValueError, match="not fitted"):
                call()
