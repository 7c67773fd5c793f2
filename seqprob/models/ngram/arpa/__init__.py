"""The ARPA text format. It is the only place where logs are to base 10."""

from seqprob.models.ngram.arpa.reader import read_arpa
from seqprob.models.ngram.arpa.writer import write_arpa

__all__ = ["read_arpa", "write_arpa"]
