"""Lightning behaves as if it owned the process. These make it behave as a library."""

import logging
import signal
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from lightning.pytorch.utilities.exceptions import SIGTERMException


@contextmanager
def no_chatter() -> Iterator[None]:
    """Hide Lightning's banners, tips and advice. Warnings from other code still show."""
    with ExitStack() as undo, warnings.catch_warnings():
        warnings.filterwarnings("ignore", module=r"lightning[._]")
        for name in ("lightning.pytorch", "lightning.fabric"):
            logger = logging.getLogger(name)
            undo.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.ERROR)
        yield


@contextmanager
def ordinary_signals() -> Iterator[None]:
    """Lightning answers Ctrl-C by exiting and ignoring later ones, and SIGTERM with status 0."""
    handler = signal.getsignal(signal.SIGINT)
    try:
        yield
    except SIGTERMException:
        raise SystemExit(128 + signal.SIGTERM) from None
    except SystemExit as stop:
        if isinstance(stop.__context__, KeyboardInterrupt):
            raise stop.__context__ from None
        raise
    finally:
        if handler is not None and signal.getsignal(signal.SIGINT) is not handler:
            signal.signal(signal.SIGINT, handler)
