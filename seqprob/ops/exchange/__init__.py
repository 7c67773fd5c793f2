"""Word classes by the exchange algorithm."""

from seqprob.ops.exchange.clustering import exchange_classes

__all__ = ["exchange_classes"]
