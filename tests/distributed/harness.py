"""Processes with torchrun's variables that stay up, as each costs seconds to start."""

import io
import os
import socket
import subprocess
import sys
from contextlib import redirect_stderr, redirect_stdout
from multiprocessing import Pipe
from pathlib import Path
from typing import NamedTuple

import pytest

ROOT = Path(__file__).parents[2]
_PATIENCE_SECONDS = 180  # a cold start compiles kernels


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


def run_command(*argv):
    """`seqprob` in this process."""
    from seqprob.cli.main import main

    out, err = (io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True) for _ in "12")
    with redirect_stdout(out), redirect_stderr(err):
        try:
            status = main(list(map(str, argv)))
        except SystemExit as leaving:
            status = leaving.code or 0
    return Outcome(status, out.buffer.getvalue().decode(), err.buffer.getvalue().decode())


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


class Ranks:
    def __init__(self, size):
        self.size, self.processes, self._connections = size, [], []

    def _start(self):
        shared = {
            "WORLD_SIZE": str(self.size),
            "LOCAL_WORLD_SIZE": str(self.size),
            "MASTER_ADDR": "127.0.0.1",
            "MASTER_PORT": str(free_port()),
            "GLOO_SOCKET_IFNAME": socket.if_indextoname(1),  # loopback
            "OMP_NUM_THREADS": "1",
        }
        for rank in range(self.size):
            ours, theirs = Pipe()
            self.processes.append(
                subprocess.Popen(
                    [sys.executable, "-m", "tests.distributed.worker", str(theirs.fileno())],
                    env=os.environ | shared | {"RANK": str(rank), "LOCAL_RANK": str(rank)},
                    cwd=ROOT,
                    stdin=subprocess.DEVNULL,
                    pass_fds=[theirs.fileno()],
                )
            )
            theirs.close()
            self._connections.append(ours)

    def stop(self):
        for process, connection in zip(self.processes, self._connections, strict=True):
            process.kill()
            process.wait()
            connection.close()
        self.processes, self._connections = [], []

    def run(self, function, *args, dying=None):
        """Each rank's result of a top-level function, which enters `sp.distributed()` itself.

        The rank `dying` must not survive the call; its result is None.
        """
        if not self.processes:
            self._start()
        for connection in self._connections:
            connection.send((function.__module__, function.__name__, args))
        try:
            return [self._result(rank, rank == dying) for rank in range(self.size)]
        except BaseException:
            self.stop()
            raise
        finally:
            if dying is not None:
                self.stop()

    def _result(self, rank, dying):
        if not self._connections[rank].poll(_PATIENCE_SECONDS):
            pytest.fail(f"rank {rank} hangs")
        if dying:
            with pytest.raises(EOFError):
                self._connections[rank].recv()
            return None
        succeeded, result = self._connections[rank].recv()
        if not succeeded:
            pytest.fail(f"on rank {rank}:\n{result}", pytrace=False)
        return result

    def command(self, *argv):
        """The first rank's outcome of `seqprob`. The others must end alike and print nothing."""
        first, *others = self.run(run_command, *argv)
        assert others == [(first.status, "", "")] * len(others), first
        return first
