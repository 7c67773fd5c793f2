"""Vector `exp` and `log` to the last digit or two, and the switch for subnormal numbers."""

import math
import platform
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from seqprob.ops.chain.cpu.simd import LANES, Emitter, primitive

_LN2_HIGH, _LN2_LOW = 0.693359375, -2.1219444005469057e-4  # multiples of the first are exact
_FLUSH_BITS = 0x8040  # MXCSR: flush to zero, denormals are zero


class _Format:
    """The bit layout of a primitive's argument."""

    def __init__(self, code: Emitter) -> None:
        self.info = np.finfo(str(code.result.dtype))
        self.single = self.info.bits == 32
        self.real = code.values[0].type
        self.whole = ir.VectorType(ir.IntType(self.info.bits), LANES)

    def bits(self, value: float) -> Any:
        return self.whole(int(self.info.dtype.type(value).view(f"i{self.info.bits // 8}")))


def _polynomial(code: Emitter, x: Any, coefficients: list[float]) -> Any:
    """Estrin's scheme, whose chain of dependent operations is shorter than Horner's."""
    terms = [x.type(coefficient) for coefficient in coefficients]
    while len(terms) > 1:
        pairs = [code.fma(high, x, low) for low, high in zip(terms[::2], terms[1::2], strict=False)]
        terms, x = pairs + terms[2 * len(pairs) :], code.builder.fmul(x, x)
    return terms[0]


@primitive(lambda vector: vector)
def exp(code: Emitter) -> Any:
    """`exp(vector)` of values up to 0. NaN, and results that would be subnormal, give 0."""
    builder, x, form = code.builder, code.values[0], _Format(code)
    # Adding this rounds x / ln 2 to a whole number n, and leaves n + bias in the lowest bits.
    magic = form.real(1.5 * 2.0**form.info.nmant + form.info.maxexp - 1)
    shifted = code.fma(x, form.real(1 / math.log(2)), magic)
    n = builder.fsub(shifted, magic)
    rest = code.fma(n, form.real(-_LN2_LOW), code.fma(n, form.real(-_LN2_HIGH), x))
    series = [1 / math.factorial(power) for power in range(8 if form.single else 14)]
    power = builder.shl(builder.bitcast(shifted, form.whole), form.whole(int(form.info.nmant)))
    value = builder.fmul(_polynomial(code, rest, series), builder.bitcast(power, form.real))
    normal = builder.fcmp_ordered(">", x, form.real(math.log(form.info.tiny) + 1))
    return builder.select(normal, value, form.real(0.0))


@primitive(lambda vector: vector)
def log(code: Emitter) -> Any:
    """`log(vector)` of positive normal numbers. Zero gives a finite value."""
    builder, form = code.builder, _Format(code)
    # x = m 2^n with m from sqrt(1/2) to sqrt(2), and log m = 2 atanh((m - 1) / (m + 1)).
    bits, mantissa = builder.bitcast(code.values[0], form.whole), form.whole(int(form.info.nmant))
    n = builder.ashr(builder.sub(bits, form.bits(math.sqrt(0.5))), mantissa)
    m = builder.bitcast(builder.sub(bits, builder.shl(n, mantissa)), form.real)
    s = builder.fdiv(builder.fsub(m, form.real(1.0)), builder.fadd(m, form.real(1.0)))
    series = [2 / (2 * term + 1) for term in range(5 if form.single else 11)]
    exponent = builder.sitofp(builder.trunc(n, ir.VectorType(ir.IntType(32), LANES)), form.real)
    whole = builder.fmul(exponent, form.real(math.log(2)))
    return code.fma(s, _polynomial(code, builder.fmul(s, s), series), whole)


@primitive(types.boolean)
def flush_subnormals(code: Emitter) -> Any:
    """`flush_subnormals(on)` sets this thread's mode and returns the old one.

    Many x86 processors take a hundred cycles over a subnormal product. Others need no switch.
    """
    if platform.machine().lower() not in ("x86_64", "amd64"):
        return code.values[0]
    builder, word = code.builder, ir.IntType(32)
    slot = cgutils.alloca_once(builder, word)
    address = builder.bitcast(slot, ir.IntType(8).as_pointer())
    code.call("llvm.x86.sse.stmxcsr", ir.VoidType(), address)
    old, bits = builder.load(slot), word(_FLUSH_BITS)
    off = builder.and_(old, builder.not_(bits))
    builder.store(builder.select(code.values[0], builder.or_(old, bits), off), slot)
    code.call("llvm.x86.sse.ldmxcsr", ir.VoidType(), address)
    return builder.icmp_unsigned("!=", old, off)
