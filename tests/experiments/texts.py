from tests.samples import zipf_sentences

TRAIN, VALID, TEST = (zipf_sentences(count, seed) for seed, count in enumerate((400, 40, 60)))


def tagged(sentences):
    """A word's tag depends on the word and, for a third of the words, on the one before."""
    lines = [[int(word[1:]) for word in sentence.split()] for sentence in sentences]
    return [
        [(f"w{w}", "ABC"[(w or before) % 3]) for before, w in zip([0, *line], line, strict=False)]
        for line in lines
    ]


def ngram(order=2, **more):
    return {"class_path": "seqprob.NGramLM", "init_args": {"order": order}, **more}
