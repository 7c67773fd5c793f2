"""Compile Triton kernels for an H100 with no GPU, which catches what the interpreter lets pass."""

import json
import os
import subprocess
import sys
from importlib import import_module


def compile_for_sm90(jobs):
    """Fail unless every job compiles. Return the bytes of shared memory that each one takes.

    A job is `(kernel, signature, constants)` or `(kernel, signature, constants, options)`, as in
    `("package.module:name", {"x": "*fp32", "n": "i32"}, {"BLOCK": 128}, {"num_warps": 4})`.
    The work is done in another process, because this one may have chosen the interpreter.
    """
    environment = {name: value for name, value in os.environ.items() if name != "TRITON_INTERPRET"}
    done = subprocess.run(
        [sys.executable, __file__],
        input=json.dumps(jobs),
        env=environment,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr[-4000:]
    return json.loads(done.stdout.splitlines()[-1])


def _compile(name, signature, constants, options=None):
    import triton
    from triton.backends.compiler import GPUTarget
    from triton.compiler import ASTSource

    module, function = name.split(":")
    kernel = getattr(import_module(module), function)
    types = {arg: "constexpr" if arg in constants else signature[arg] for arg in kernel.arg_names}
    source = ASTSource(kernel, types, constants)
    compiled = triton.compile(source, target=GPUTarget("cuda", 90, 32), options=options)
    assert compiled.asm["cubin"]
    return compiled.metadata.shared


if __name__ == "__main__":
    print(json.dumps([_compile(*job) for job in json.load(sys.stdin)]))
