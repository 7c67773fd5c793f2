"""Threads, kernel compilation, memory, progress and files: nothing here knows about models."""
