"""A pytest plugin that stands in for a GPU: `scripts/test -p tests.simulated_gpu -k cuda`.

Every tensor stays on the CPU, but those that were sent to "cuda" say that they are there and obey
CUDA's rules on mixing devices. So the GPU branches run, with Triton in its interpreter. This finds
a tensor on the wrong device. It says nothing of speed, rounding, races or graph capture.
"""

import os
import threading
from contextlib import suppress
from importlib import import_module
from types import SimpleNamespace

import pytest
import torch
from torch.autograd.function import BackwardCFunction
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

GPU = torch.device("cuda", 0)

_SHAPE_ONLY = {"expand_as", "view_as", "reshape_as", "_has_compatible_shallow_copy_type"}
_MAY_MIX = {*_SHAPE_ONLY, "copy_", "__set__", "backward", "grad"}
_TAKE_HOST_SCALARS = {
    *("add", "sub", "rsub", "mul", "div", "truediv", "rdiv", "floordiv", "mod", "pow", "rpow"),
    *("eq", "ne", "lt", "le", "gt", "ge", "and", "or", "xor", "lshift", "rshift"),
    *("where", "minimum", "maximum", "fill", "masked_fill", "index_fill", "arange", "linspace"),
}
_FLOATS_ONLY = {"mm", "bmm", "mv", "dot", "matmul", "addmm", "linear", "einsum"}
_HOST_ONLY = {"numpy", "__array__"}
_NEED_A_REAL_GPU = {
    "test_opcheck",
    "test_a_loss_compiles_to_one_graph_for_any_shape",
    "test_a_loss_and_its_gradient_replay_in_a_cuda_graph",
    "test_autocast_leaves_the_recursion_in_float32",
    "test_a_million_float32_steps_match_float64",
    "test_a_very_long_sentence_keeps_its_precision",
}


def is_on_gpu(tensor):
    with suppress(RuntimeError, NotImplementedError):  # it has no storage
        return getattr(tensor.untyped_storage(), "on_gpu", False)
    return False


def _placed(tensor, on_gpu):
    with suppress(RuntimeError, NotImplementedError):
        tensor.untyped_storage().on_gpu = on_gpu
    return tensor


def _tensors(*values):
    return [leaf for leaf in tree_leaves(values) if isinstance(leaf, torch.Tensor)]


def _names_gpu(device):
    return torch.device(device).type == "cuda" if not isinstance(device, int) else True


def _moved(tensor, on_gpu):
    return tensor if is_on_gpu(tensor) == on_gpu else _placed(tensor.clone(), on_gpu)


def _to(tensor, *args, **kwargs):
    copy = kwargs.pop("copy", False)
    device, dtype, *_ = torch._C._nn._parse_to(*args, **kwargs)
    like = _tensors(args)
    on_gpu = is_on_gpu((like or [tensor])[0]) if like or device is None else _names_gpu(device)
    converted = tensor.to(device if device and not on_gpu else None, dtype, copy=copy)
    return _moved(tensor, on_gpu) if converted is tensor else _placed(converted, on_gpu)


def _check_indexing(tensor, index, value=None):
    indices = [part for part in _tensors(index) if part.ndim]
    if not is_on_gpu(tensor) and any(map(is_on_gpu, indices)):
        raise RuntimeError("a CPU tensor is indexed by one on the GPU")
    if indices and torch.is_tensor(value) and value.ndim and is_on_gpu(value) != is_on_gpu(tensor):
        raise RuntimeError("values from another device are assigned through an index")


def _check_call(name, tensors, generator, on_gpu):
    if generator is not None and getattr(generator, "on_gpu", False) != on_gpu:
        raise RuntimeError(f"{name} got a generator of another device")
    if not any(map(is_on_gpu, tensors)) or name in _MAY_MIX:
        return
    bare = name.strip("_")
    if name in _HOST_ONLY:
        raise TypeError("a tensor on the GPU cannot become a NumPy array")
    if bare in _FLOATS_ONLY and not tensors[0].is_floating_point():
        raise RuntimeError(f"CUDA has no {name} of integers")
    if name == "tensor_split":
        if any(map(is_on_gpu, tensors[1:])):
            raise RuntimeError("tensor_split wants its indices on the CPU")
        return
    takes_scalars = bare in _TAKE_HOST_SCALARS or bare[1:] in _TAKE_HOST_SCALARS
    in_place = name.endswith("_") and (name[0] != "_" or name.startswith("__i"))
    for place, tensor in enumerate(tensors):
        is_scalar = takes_scalars and not tensor.ndim and not (in_place and place == 0)
        if not (is_on_gpu(tensor) or is_scalar):
            raise RuntimeError(f"{name} got tensors on both the CPU and the GPU")


def _attribute(function, tensor):
    name = function.__self__.__name__
    if is_on_gpu(tensor):
        if name in (answers := {"device": GPU, "is_cuda": True, "is_cpu": False}):
            return answers[name]
        if name == "grad" and tensor.grad is not None:
            return _placed(tensor.grad, True)
    return function(tensor)


class SimulatedGPU(TorchFunctionMode):
    def __torch_function__(self, function, types, args=(), kwargs=None):
        name, kwargs = getattr(function, "__name__", ""), dict(kwargs or {})
        if name == "__get__":
            return _attribute(function, args[0])
        if name in ("_parse_to", "device"):
            return function(*args, **kwargs)
        if name in ("to", "type_as"):
            return _to(*args, **kwargs)
        if name in ("cuda", "cpu"):
            return _moved(args[0], name == "cuda")
        if name == "get_device":
            return 0 if is_on_gpu(args[0]) else -1
        if name == "numpy" and kwargs.get("force"):
            return _moved(args[0], False).numpy(force=True)
        tensors = _tensors(args[0] if name == "__deepcopy__" else args, kwargs)
        on_gpu = any(map(is_on_gpu, tensors))
        if name in ("tensor", "as_tensor", "new_tensor"):
            on_gpu = torch.is_tensor(args[0]) and is_on_gpu(args[0])
        if (device := kwargs.get("device")) is not None and (on_gpu := _names_gpu(device)):
            kwargs["device"] = "cpu"
        if name in ("__getitem__", "__setitem__", "index_put", "index_put_"):
            _check_indexing(*args[:3])
            on_gpu = is_on_gpu(args[0])
        elif name not in ("tensor", "as_tensor", "new_tensor"):
            _check_call(name, tensors, kwargs.get("generator"), on_gpu)
        result = function(*args, **kwargs)
        if name == "grad":
            pairs = zip(result, _tensors(args[1]), strict=True)
            return tuple(g if g is None else _moved(g, is_on_gpu(leaf)) for g, leaf in pairs)
        if name == "as_tensor":
            return _moved(result, on_gpu)
        if (on_gpu or device is not None) and name not in _SHAPE_ONLY | {"copy_"}:
            for tensor in _tensors(result):
                _placed(tensor, on_gpu)
        return result


class _Generator(torch.Generator):
    def __new__(cls, device="cpu"):
        generator = super().__new__(cls)
        generator.on_gpu = _names_gpu(device)
        return generator

    @property
    def device(self):
        return GPU if self.on_gpu else torch.device("cpu")


def _backward(context, *gradients, original=BackwardCFunction.apply):
    """Autograd runs outside the mode, so the gradients that it makes are not placed."""
    with torch._C.DisableTorchFunction():
        on_gpu = any(map(is_on_gpu, _tensors(context.saved_tensors)))
        gradients = [g if g is None else _moved(g, on_gpu) for g in gradients]
    with SimulatedGPU():
        return original(context, *gradients)


def _launch(executor, *args, **kwargs):
    with torch._C.DisableTorchFunction():
        if not all(map(is_on_gpu, _tensors(args, kwargs))):
            raise ValueError("a Triton kernel got a tensor that is not on the GPU")
        return _interpret(executor, *args, **kwargs)


def _group(lists, with_indices, original=torch._C._group_tensors_by_device_and_dtype):
    device = next(tensor.device for tensor in lists[0])
    return {(device, dtype): group for (_, dtype), group in original(lists, with_indices).items()}


def _in_thread(thread, original=threading.Thread.run):
    with SimulatedGPU():
        original(thread)


def pytest_collection_modifyitems(items):
    for item in items:
        if item.originalname in _NEED_A_REAL_GPU:
            item.add_marker(pytest.mark.skip(reason="beyond the simulated GPU"))


@pytest.fixture(autouse=True, scope="module")
def _kernels_only_for_ops(request):
    """The interpreter is too slow for whole models, which get the reference on the GPU."""
    choosers = {
        "chain.dispatch": "backend_for",
        "lattice.api": "_backend",
        "trie.backends": "primitive",
    }
    with pytest.MonkeyPatch.context() as patch:
        for name, chooser in choosers.items():
            module = import_module(f"seqprob.ops.{name}")
            getattr(module, chooser).cache_clear()
            if "ops" not in request.path.parts:
                patch.setattr(module, "find_spec", lambda _: None)
        yield


os.environ["TRITON_INTERPRET"] = "1"
from triton.runtime.interpreter import GridExecutor  # noqa: E402

_interpret, GridExecutor.__call__ = GridExecutor.__call__, _launch
BackwardCFunction.apply, threading.Thread.run, torch.Generator = _backward, _in_thread, _Generator
torch._C._group_tensors_by_device_and_dtype = _group
_ANSWERS = {
    "is_available": True,
    "is_bf16_supported": True,
    "is_current_stream_capturing": False,
    "device_count": 1,
    "current_device": 0,
    "_exchange_device": 0,
    "_maybe_exchange_device": 0,
    "memory_reserved": 0,
    "memory_allocated": 0,
    "mem_get_info": (1 << 32, 1 << 32),
    "get_device_name": "simulated GPU",
    "get_device_capability": (7, 0),
    "get_device_properties": SimpleNamespace(multi_processor_count=4),
    "get_rng_state": torch.zeros(0),
    "set_rng_state": None,
    "set_device": None,
    "synchronize": None,
}
for _name, _answer in _ANSWERS.items():
    setattr(torch.cuda, _name, lambda *_, answer=_answer, **__: answer)
SimulatedGPU().__enter__()
