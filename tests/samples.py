"""Small inputs with known answers, and seeded random ones."""

import math
import random

LN_10 = math.log(10)

C0 = ["a b", "a c", "b"]

# A bigram model that sums to 1.
A0 = """\\data\\
ngram 1=5
ngram 2=3

\\1-grams:
-1\t<unk>
-99\t<s>\t-0.30103
-0.69897\t</s>
-0.39794\ta\t-0.30103
-0.522879\tb\t-0.30103

\\2-grams:
-0.154902\t<s> a
-0.187087\ta b
-0.221849\tb </s>

\\end\\
"""
A0_LOG10_SCORES = {"a b": -0.563838, "b a": -2.522879, "a zzz": -2.154902, "": -1.0}


def zipf_sentences(count, seed, words=300):
    """Sentences whose words follow Zipf's law and depend a little on the word before."""
    draw = random.Random(seed)
    ranks, weights = range(words), [1 / rank**1.3 for rank in range(1, words + 1)]
    sentences = []
    for _ in range(count):
        ids = draw.choices(ranks, weights, k=draw.randint(1, 9))
        for i in range(1, len(ids)):
            ids[i] = (ids[i - 1] * 7 + 1) % words if draw.random() < 0.3 else ids[i]
        sentences.append(" ".join(f"w{id_}" for id_ in ids))
    return sentences
