"""Inference on linear chains.

`api` has the public functions, `arguments` checks them, and `library` registers the torch
operators and picks a back end: `cpu` (Numba), `cuda` (Triton) or `reference` (plain torch).
`symbols` serves discrete HMMs, whose emissions are rows of a table.
"""
