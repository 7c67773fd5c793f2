"""Small tagged texts."""

import random


def pairs(*sentences):
    return [[tuple(token.rsplit("/", 1)) for token in sentence.split()] for sentence in sentences]


def toy_treebank(count, seed):
    """`can` and `fish` need their context, and new words their spelling."""
    draw = random.Random(seed)

    def stem():
        return "".join(draw.choices("bdklmnprtaiou", k=5))

    def phrase():
        noun = draw.choice(["can", "fish", "cat", stem() + "ness"])
        name = stem().capitalize() + "/P"
        return draw.choice([f"the/D {noun}/N", f"the/D old/A {noun}/N", name])

    def predicate():
        verb = draw.choice(["fish", "see", stem() + "ize"])
        return draw.choice(["", "can/M "]) + f"{verb}/V " + draw.choice(["", phrase()])

    return pairs(*(f"{phrase()} {predicate()}" for _ in range(count)))


TRAIN, TEST = toy_treebank(300, seed=0), toy_treebank(40, seed=1)
