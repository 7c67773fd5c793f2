"""A comparison as one self-contained web page."""

from seqprob.experiments.report.page import render

__all__ = ["render"]
