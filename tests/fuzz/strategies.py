"""Seeded settings, and ways to damage a file. SEQPROB_FUZZ=100 tries 100 times as many cases."""

import os

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st

EFFORT = int(os.environ.get("SEQPROB_FUZZ", "1"))

_SCRAPS = [
    *'\n\t \r\0\\/_#|-.=0129e{}[]",:é\u00a0\ufeff\u2028\x85',
    *("\n\n", "\r\n", "<s>", "</s>", "<unk>", "nan", "inf", "-inf", "1e999", "-99", "9" * 30),
    *("\\end\\", "\\2-grams:", "ngram 3=0\n", "1-2", "1.1", "# newdoc\n", "-DOCSTART-", "null"),
]


def seeded(examples):
    return settings(
        max_examples=examples * EFFORT,
        derandomize=True,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )


@st.composite
def damaged(draw, text):
    """The bytes of `text` after a few slips: lines lost, doubled or moved, and scraps typed in."""
    data = text.encode()
    for _ in range(draw(st.integers(1, 3))):
        lines = data.splitlines(keepends=True) or [b""]
        line, other = (draw(st.integers(0, len(lines) - 1)) for _ in range(2))
        slip = draw(st.sampled_from(["scrap", "scrap", "scrap", "byte", "drop", "copy", "move"]))
        if slip in ("scrap", "byte"):
            scraps = st.sampled_from(_SCRAPS).map(str.encode)
            new = draw(scraps if slip == "scrap" else st.binary(max_size=1))
            at = draw(st.integers(0, len(lines[line])))
            lines[line] = lines[line][:at] + new + lines[line][at + draw(st.integers(0, 4)) :]
        else:
            taken = lines[line] if slip == "copy" else lines.pop(line)
            lines[other:other] = [] if slip == "drop" else [taken]
        data = b"".join(lines)
    return data
