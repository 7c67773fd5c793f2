"""The command line. A command's module has `add_arguments(parser)` and `run(args)`."""
