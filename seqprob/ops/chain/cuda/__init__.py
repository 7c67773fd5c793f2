"""Triton kernels. Charts are `[B, T, S]` float64 forward scores; `precision` explains the steps.

Loops whose bounds are known only at run time use `while`, which Triton's interpreter needs.
"""
