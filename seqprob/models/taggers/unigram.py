"""The most-frequent-tag baseline."""

import torch
from torch import Tensor

from seqprob.data import Corpus
from seqprob.models.taggers.base import BaseTagger
from seqprob.ops import lattice
from seqprob.ops.lattice import Candidates, Lattice, Transitions
from seqprob.ops.segments import offsets_of, owners


class UnigramTagger(BaseTagger):
    """Each word gets its commonest tag in training, and an unknown word the commonest of all.

    Its probabilities are the relative frequencies of the word's tags, whatever the context.

    Args:
        vocabulary: Fixed words and ids; by default, those of the training text.
        tokenizer: How strings are cut and words normalised; by default, on white space, with NFC.
    """

    def best_tags(self, corpus: Corpus) -> Tensor:
        return self.tag_counts.commonest(self.word_ids(corpus))[corpus.ids.to(self.device)]

    def tag_marginals(self, corpus: Corpus) -> Candidates:
        shares, rows = self._shares(corpus)
        return shares.select(rows)

    def ranked_tags(self, corpus: Corpus, k: int) -> tuple[Tensor, Tensor]:
        shares, rows = self._shares(corpus)
        zeros = rows.new_zeros(len(self.tag_names))
        no_context = Transitions(zeros, zeros, zeros, zeros[:1], *[zeros[:1].float()] * 2)
        words = shares._replace(scores=shares.scores.log())
        sentences = Lattice(
            words, rows, corpus.offsets.to(self.device), rows.new_zeros(len(corpus)), 0
        )
        return lattice.kbest(sentences, no_context, k)

    def _shares(self, corpus: Corpus) -> tuple[Candidates, Tensor]:
        """P(tag | word) for the seen words and then for all others, and each token's list."""
        first, tags, counts = self.tag_counts
        totals, order = self.tag_counts.tag_totals(len(self.tag_names)).sort(
            descending=True, stable=True
        )
        seen = first.diff() > 0
        sizes = torch.cat([first.diff()[seen], first.new_tensor([len(order)])])
        sums = torch.cat([self.tag_counts.word_totals()[seen], totals.sum()[None]])
        shares = torch.cat([counts, totals]) / sums[owners(sizes)]
        rows = (seen.cumsum(0) - 1).where(seen, len(sizes) - 1).int()
        lists = Candidates(offsets_of(sizes), torch.cat([tags, order.int()]), shares.float())
        return lists, rows[self.word_ids(corpus)][corpus.ids.to(self.device)]
