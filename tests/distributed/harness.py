"""Processes with torchrun's variables, which stay up for many checks."""

import io
import multiprocessing
import os
import socket
import traceback
from contextlib import redirect_stderr, redirect_stdout
from typing import NamedTuple

import pytest
import torch

_PATIENCE_SECONDS = 180  # a cold start compiles kernels

# Ranks are forked from a fresh process that has done the slow imports once.
PROCESSES = multiprocessing.get_context("forkserver")
PROCESSES.set_forkserver_preload(["tests.distributed.preload"])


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


def _serve(connection, variables):
    os.environ.update(variables)
    torch.set_num_threads(1)
    while True:
        try:
            function, args = connection.recv()
        except EOFError:
            os._exit(0)
        try:
            connection.send((True, function(*args)))
        except BaseException:
            connection.send((False, traceback.format_exc()))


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
        }
        for rank in range(self.size):
            ours, theirs = PROCESSES.Pipe()
            variables = shared | {"RANK": str(rank), "LOCAL_RANK": str(rank)}
            self.processes.append(PROCESSES.Process(target=_serve, args=(theirs, variables)))
            self.processes[-1].start()
            theirs.close()
            self._connections.append(ours)

    def stop(self):
        for process, connection in zip(self.processes, self._connections, strict=True):
            process.kill()
            process.join()
            connection.close()
        self.processes, self._connections = [], []

    def run(self, function, *args, dying=None):
        """Each rank's result of a top-level function, which enters `sp.distributed()` itself.

        The rank `dying` must not survive the call; its result is None.
        """
        if not self.processes:
            self._start()
        for connection in self._connections:
            connection.send((function, args))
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
