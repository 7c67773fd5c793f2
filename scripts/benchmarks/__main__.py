"""Time each job beside its peer in one run, and print a Markdown table with the ratios."""

import argparse
import pkgutil
import sys
import tempfile
from importlib import import_module
from pathlib import Path

import torch

from .harness import CORPORA, Setup


def main() -> None:
    modules = pkgutil.iter_modules([str(Path(__file__).parent)])
    groups = [module.name for module in modules if module.name not in ("__main__", "harness")]
    parser = argparse.ArgumentParser("scripts/benchmark", description=__doc__)
    parser.add_argument("groups", nargs="*", help=f"any of {', '.join(groups)}; default: all")
    parser.add_argument("--corpora", type=Path, default=CORPORA)
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    args = parser.parse_args()
    if unknown := set(args.groups) - set(groups):
        parser.error(f"no group is named {unknown.pop()}")

    print("| Job | seqprob | Peer | Its figure | Ratio |\n|---|---|---|---|---|")
    for group in args.groups or groups:
        with tempfile.TemporaryDirectory() as scratch:
            setup = Setup(args.corpora, torch.device(args.device), Path(scratch))
            try:
                for row in import_module(f"{__package__}.{group}").rows(setup):
                    print(row, flush=True)
            except (ModuleNotFoundError, FileNotFoundError) as missing:
                print(f"skipped the rest of {group}: {missing}", file=sys.stderr)


if __name__ == "__main__":
    main()
