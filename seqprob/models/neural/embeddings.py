"""A neural model's word vectors: neighbours, analogies, a map, and export."""

import re
from collections.abc import Sequence
from functools import cached_property

import torch
from torch import Tensor
from torch.nn import functional as F

from seqprob.models.neural.model import NeuralLM
from seqprob.runtime.checks import check_integer
from seqprob.runtime.figures import save_figure
from seqprob.runtime.files import PathLike, atomic_output
from seqprob.runtime.terminal import printable

_EXPORT_ROWS = 4096
_SEPARATORS = re.compile(r"[\s\x00]")


class Embeddings:
    """A copy of the vectors with which a fitted `NeuralLM` reads words. Similarity is the cosine.

    Attributes:
        vocabulary: The model's.
        vectors: `[V, D]`, in float32, on the model's device.
    """

    def __init__(self, model: NeuralLM) -> None:
        if not isinstance(model, NeuralLM):
            raise ValueError(f"a {type(model).__name__} has no word embeddings; a NeuralLM has")
        self.vocabulary = vocabulary = model.vocabulary
        with torch.no_grad():
            ids = torch.arange(len(vocabulary), device=model.device)
            self.vectors = model.network.words.embed(ids).float()

    def __getitem__(self, word: str) -> Tensor:
        """`[D]`. A word outside the vocabulary is a `ValueError`."""
        return self.vectors[self._id(word)]

    def __contains__(self, word: object) -> bool:
        return word in self.vocabulary

    def nearest(self, word: str, k: int = 10) -> list[tuple[str, float]]:
        """The k other words most like this one, each with its similarity."""
        id_ = self._id(word)
        return self._closest(self._directions[id_], [id_], k)

    def analogy(self, a: str, b: str, c: str, k: int = 10) -> list[tuple[str, float]]:
        """What is to `c` as `b` is to `a`: the words nearest b - a + c (Mikolov et al. 2013)."""
        ids = [self._id(word) for word in (a, b, c)]
        first, second, third = self._directions[ids]
        return self._closest(second - first + third, ids, k)

    def project(self, words: Sequence[str]) -> Tensor:
        """`[N, 2]`: the words' directions on their first two principal components."""
        if isinstance(words, str) or not len(words):
            raise ValueError(f"give a list of words, not {words!r}")
        points = self._directions[[self._id(word) for word in words]].cpu()
        left, spreads, _ = torch.linalg.svd(points - points.mean(0), full_matrices=False)
        return F.pad(left * spreads, (0, 1))[:, :2]

    def plot(self, path: PathLike, words: Sequence[str] | int = 100) -> None:
        """Draw `project(words)`, in the format that the name gives.

        A number stands for the vocabulary's first words, which by default are the commonest.
        """
        from matplotlib.figure import Figure

        if isinstance(words, int):
            check_integer("the number of words", words, 1)
            special = self.vocabulary.special_ids
            listed = enumerate(self.vocabulary.words[: words + len(special)])
            words = [word for id_, word in listed if id_ not in special][:words]
        points = self.project(words).numpy()
        figure = Figure(figsize=(10, 8), layout="constrained")
        axes = figure.subplots()
        axes.scatter(points[:, 0], points[:, 1], s=10)
        for word, point in zip(words, points, strict=True):
            label = printable(word[:40])  # a word such as $x$ is no TeX
            axes.annotate(label, point, (3, 3), textcoords="offset points", parse_math=False)
        axes.set(xlabel="first principal component", ylabel="second principal component")
        axes.spines[["top", "right"]].set_visible(False)
        save_figure(figure, path)

    def save(self, path: PathLike) -> None:
        """Write word2vec's text format, compressed if the name says so.

        White space would end a word there, so inside one it is written as an escape: `\\u0020`.
        """
        size, width = self.vectors.shape
        line = "%s" + " %.6g" * width + "\n"
        words = [_SEPARATORS.sub(lambda m: f"\\u{ord(m[0]):04x}", w) for w in self.vocabulary.words]
        with atomic_output(path) as file:
            file.write(f"{size} {width}\n".encode())
            for first in range(0, size, _EXPORT_ROWS):
                block = slice(first, first + _EXPORT_ROWS)
                rows = zip(words[block], self.vectors[block].tolist(), strict=True)
                file.write("".join(line % (word, *vector) for word, vector in rows).encode())

    @cached_property
    def _directions(self) -> Tensor:
        return F.normalize(self.vectors)

    def _id(self, word: str) -> int:
        if word not in self.vocabulary:
            raise ValueError(f"{word!r} is not in the model's vocabulary")
        return self.vocabulary[word]

    def _closest(self, vector: Tensor, given: list[int], k: int) -> list[tuple[str, float]]:
        check_integer("k", k, 1)
        left_out = list({*given, *self.vocabulary.special_ids})
        similarities = self._directions @ F.normalize(vector, dim=0)
        similarities[left_out] = -torch.inf
        values, ids = similarities.topk(min(k, len(similarities) - len(left_out)))
        return list(
            zip(map(self.vocabulary.words.__getitem__, ids.tolist()), values.tolist(), strict=True)
        )
