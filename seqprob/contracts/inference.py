"""Calling any model as it is used, and not as it is trained."""

from collections.abc import Callable
from functools import wraps
from typing import Concatenate, ParamSpec, TypeVar

import torch
from torch import nn

Model = TypeVar("Model", bound=nn.Module)
Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def inference(
    method: Callable[Concatenate[Model, Arguments], Result],
) -> Callable[Concatenate[Model, Arguments], Result]:
    """Run a function of a model without gradients or dropout, and leave its mode as it was."""

    @wraps(method)
    def wrapper(model: Model, /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        training = (
            [module for module in model.modules() if module.training] if model.training else []
        )
        had_gradients = torch.is_grad_enabled()
        for module in training:
            module.training = False
        torch.set_grad_enabled(False)
        try:
            return method(model, *args, **kwargs)
        finally:
            torch.set_grad_enabled(had_gradients)
            for module in training:
                module.training = True

    return wrapper
