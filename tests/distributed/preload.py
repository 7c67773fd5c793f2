"""What every rank would spend seconds on. It must start no thread, as the ranks are forked."""

from importlib import import_module

from numba.core.registry import cpu_target

for name in ("cli.fit", "models.taggers", "models.hmm", "training.loop", "runtime.job"):
    import_module(f"seqprob.{name}")
import_module("tests.distributed.harness")
cpu_target.target_context.refresh()
