"""The model families, and saving and loading."""
