"""Inference on linear chains.

`api` has the public functions, `arguments` checks them, and `library` has the operators and their
gradients, and `dispatch` picks a back end: `cpu` (Numba), `cuda` (Triton) or `reference` (plain
torch). `symbols` serves discrete HMMs, whose emissions are rows of a table.
"""
