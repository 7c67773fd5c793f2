"""ARPA's decimal log10 fields, to and from natural logs."""

import math
import re

import numpy as np
from numba import uint64

from seqprob.data.spans import Spans
from seqprob.runtime.intrinsics import load_eight, store_eight
from seqprob.runtime.jit import inline, kernel

_IMPOSSIBLE = -99.0
_LN_10 = math.log(10)
_TENTHS = 10.0 ** -np.arange(19)
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?|-inf(inity)?", re.IGNORECASE | re.ASCII)
_PLACES = 7  # as fine as float32 is at a log10 of -1

MAX_FIELD_BYTES = 13
"""A separator, a sign, two digits, the point and the places, and one to spare."""


@kernel
def _parse(text: np.ndarray, bounds: np.ndarray, out: np.ndarray) -> None:
    """Plain decimals of up to 18 characters. Anything else becomes NaN."""
    for i in range(len(out)):
        start, end = uint64(bounds[i, 0]), uint64(bounds[i, 1])
        negative = text[start] == 45
        start += uint64(negative)
        digits, point, plain = 0, end, 0 < end - start <= 18
        for at in range(start, end):
            if 48 <= text[at] <= 57:
                digits = digits * 10 + (text[at] - 48)
            else:
                plain &= text[at] == 46 and point == end and end - start > 1
                point = at
        value = digits * _TENTHS[end - point - uint64(point < end)] if plain else math.nan
        out[i] = -value if negative else value


def parse_logs(fields: Spans) -> np.ndarray:
    """Float32 natural logs: -inf for -99 and below, and NaN for what is no usable number."""
    values = np.empty(len(fields))
    _parse(fields.text, fields.bounds, values)
    if len(unusual := np.flatnonzero(np.isnan(values))):
        strings = fields.take(unusual).strings()
        values[unusual] = [float(s) if _NUMBER.fullmatch(s) else math.nan for s in strings]
    values[values <= _IMPOSSIBLE] = -math.inf
    values[values >= -_IMPOSSIBLE] = math.nan
    return (values * _LN_10).astype(np.float32)


@inline
def _put_log(value: float, out: np.ndarray, at: int) -> int:
    log10 = _IMPOSSIBLE if value == -math.inf else min(max(value / _LN_10, -98.0), 98.0)
    scaled = uint64(abs(log10) * 10**_PLACES + 0.5)
    whole, rest = scaled // uint64(10**_PLACES), scaled % uint64(10**_PLACES)
    out[uint64(at)] = 45
    at += log10 < 0 and scaled > 0
    out[uint64(at)] = uint64(48) + whole // uint64(10)
    at += whole >= 10
    out[uint64(at)] = uint64(48) + whole % uint64(10)
    fraction, length = uint64(0), 0
    for _ in range(_PLACES):  # from the last digit, so that trailing zeros are not counted
        digit, rest = rest % uint64(10), rest // uint64(10)
        fraction = fraction << uint64(8) | digit + uint64(48)
        length += (length > 0) | (digit > 0)
    store_eight(out, at + 1, fraction << uint64(8) | uint64(46))
    return at + 1 + length + (length > 0)


@kernel
def format_lines(
    ngrams: np.ndarray,
    log_probs: np.ndarray,
    backoffs: np.ndarray,
    spellings: np.ndarray,
    bounds: np.ndarray,
    out: np.ndarray,
) -> int:
    """Write a line for each of `ngrams[N, n]`, and return the bytes used. `backoffs` may be empty.

    Words are copied eight bytes at a time, so `out` and `spellings` need that much to spare.
    """
    at = 0
    for i in range(len(ngrams)):
        at = _put_log(log_probs[i], out, at)
        for k in range(ngrams.shape[1]):
            out[uint64(at)] = 32 if k else 9
            start, end = bounds[uint64(ngrams[i, k]), 0], bounds[uint64(ngrams[i, k]), 1]
            for offset in range(0, end - start, 8):
                store_eight(out, at + 1 + offset, load_eight(spellings, start + offset))
            at += 1 + end - start
        if len(backoffs) and backoffs[i] != 0:
            out[uint64(at)] = 9
            at = _put_log(backoffs[i], out, at + 1)
        out[uint64(at)] = 10
        at += 1
    return at
