"""Algorithms on tensors. Nothing here knows a vocabulary, a file or a model."""
