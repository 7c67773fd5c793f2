"""One rank of the `Ranks` in harness.py: it runs the functions that it is sent."""

import importlib
import os
import sys
import traceback
from multiprocessing.connection import Connection

connection = Connection(int(sys.argv[1]))
while True:
    try:
        module, name, args = connection.recv()
    except EOFError:
        os._exit(0)
    try:
        connection.send((True, getattr(importlib.import_module(module), name)(*args)))
    except BaseException:
        connection.send((False, traceback.format_exc()))
