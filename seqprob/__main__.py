"""`python -m seqprob`."""

from seqprob.cli.main import program

program()
