from collections import Counter

import seqprob as sp
from seqprob.data.clitics import split_clitics


def test_words_are_cut_as_the_treebank_cuts_them():
    counts = Counter({"n't": 9, "'s": 9, "l'": 9, "'t": 1, "o'clock": 2, "it's": 1, "'": 50})
    corpus = sp.Corpus.from_sentences(["don't it’s", "", "l'eau o'clock O'Brien 's"])
    assert list(split_clitics(corpus, counts.__getitem__)) == [
        ["do", "n't", "it", "’s"],
        [],
        ["l'", "eau", "o'clock", "O'Brien", "'s"],
    ]
