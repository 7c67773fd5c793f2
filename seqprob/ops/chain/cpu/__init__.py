"""Numba kernels. Vector lanes run across states, and tiles of sequences share each weight."""
