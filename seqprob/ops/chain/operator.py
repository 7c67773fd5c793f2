"""A chain operation that tracers see as one torch operator, and that eager calls reach directly.

On a small batch, the round trip through torch's dispatcher costs more than the kernel.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from seqprob.ops.chain.problem import Chains

Kernel = Callable[..., Sequence[Tensor]]

_CHAINS = "Tensor emissions, Tensor transitions, Tensor initial, Tensor final, Tensor lengths"
_PLAIN = frozenset([Tensor, torch.nn.Parameter, int, bool])


def is_eager(*inputs: Any) -> bool:
    """Whether these are ordinary tensors, and nothing records or transforms the call."""
    return not (
        torch.compiler.is_compiling()
        or not _PLAIN.issuperset(map(type, inputs))
        or inputs[0].is_meta
        or torch._C._len_torch_dispatch_stack()
        or torch._C._are_functorch_transforms_active()
        or torch.jit.is_tracing()
    )


def _save(ctx: Any, inputs: tuple[Any, ...], output: Any = None) -> None:
    ctx.save_for_backward(*[value for value in inputs if isinstance(value, Tensor)])


class Operator:
    """An operation on the five tensors of a `Chains` and further arguments.

    Args:
        name: Its name under `torch.ops.seqprob`.
        signature: The rest of its schema, after those five.
        blank: Gives the results for no steps at all, and so also their shapes.
        compute: Gives the results otherwise.
    """

    def __init__(self, name: str, signature: str, blank: Kernel, compute: Kernel) -> None:
        self._name, self._blank, self._compute = name, blank, compute
        self._recorded: Callable[..., Any] = self._run
        qualified = f"seqprob::{name}"
        torch.library.define(qualified, f"({_CHAINS}{signature}")
        torch.library.impl(qualified, "default", self._run)
        torch.library.register_fake(qualified, self._run_blank)
        self.registered = getattr(torch.ops.seqprob, name).default
        self._transformed: Callable[..., Any] = self.registered

    def __call__(self, *inputs: Any) -> Any:
        if is_eager(*inputs):
            return (self._recorded if torch.is_grad_enabled() else self._run)(*inputs)
        if not torch.compiler.is_compiling() and torch._C._are_functorch_transforms_active():
            return self._transformed(*inputs)
        return self.registered(*inputs)

    def gradient(self, backward: Callable[..., Any]) -> None:
        """Register `backward(ctx, *gradients)`. The operator's tensors are saved for it."""

        def forward(ctx: Any, *inputs: Any) -> Any:
            _save(ctx, inputs)
            return self._run(*inputs)

        def function(**methods: Callable[..., Any]) -> Any:
            members: Any = {name: staticmethod(method) for name, method in methods.items()}
            return type(
                self._name, (torch.autograd.Function,), members | {"generate_vmap_rule": True}
            )

        self._recorded = function(forward=forward, backward=backward).apply
        # torch.func needs this form, which is slower to call.
        self._transformed = function(
            forward=lambda *inputs: self.registered(*inputs), setup_context=_save, backward=backward
        ).apply
        torch.library.register_autograd(self.registered, backward, setup_context=_save)

    def _run_blank(self, *inputs: Any) -> Any:
        outputs = self._blank(Chains(*inputs[:5]), *inputs[5:])
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    def _run(self, *inputs: Any) -> Any:
        emissions, outputs = inputs[0], []
        if not emissions.numel():
            return self._run_blank(*inputs)
        for output in self._compute(Chains(*inputs[:5]), *inputs[5:]):
            if output.is_floating_point() and output.dtype != emissions.dtype:
                output = output.type(emissions.dtype)
            outputs.append(output.to(emissions.device) if emissions.is_mps else output.contiguous())
        return outputs[0] if len(outputs) == 1 else tuple(outputs)
