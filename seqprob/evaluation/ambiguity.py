"""How ambiguous the words of a tagged corpus are."""

from dataclasses import dataclass

from seqprob.data import CorpusSource, Tokenizer, as_corpus
from seqprob.data.sources import TagRequest
from seqprob.data.tag_counts import TagCounts


@dataclass(frozen=True)
class AmbiguityReport:
    """A word is ambiguous if the corpus gives it several tags."""

    type_ambiguity: float
    """The share of the distinct words that are ambiguous."""
    token_ambiguity: float
    """The share of the tokens that are."""
    tags_per_token: float
    """The mean number of tags that a token's word has."""
    types: int
    tokens: int
    tags: int

    @classmethod
    def of(cls, counts: TagCounts) -> "AmbiguityReport":
        variety, totals = counts.first.diff(), counts.word_totals()
        types, tokens = int((variety > 0).sum()), int(totals.sum())
        return cls(
            type_ambiguity=int((variety > 1).sum()) / types,
            token_ambiguity=int(totals[variety > 1].sum()) / tokens,
            tags_per_token=int((variety * totals).sum()) / tokens,
            types=types,
            tokens=tokens,
            tags=len(counts.tags.unique()),
        )


def ambiguity(
    corpus: CorpusSource, *, tags: str | int = "auto", encoding: str = "utf-8"
) -> AmbiguityReport:
    """The type and token ambiguity of a tagged corpus. The arguments are as for `accuracy`."""
    corpus = as_corpus(corpus, Tokenizer(), encoding, TagRequest(tags))
    return AmbiguityReport.of(TagCounts.of(corpus.packed, len(corpus.words)))
