"""Measure fedgrav beside its peers: `python -m benchmarks DATA [PART or PART.TABLE ...]`."""

import argparse
import os
import warnings
from importlib import import_module
from pathlib import Path

PARTS = (
    "rows",
    "streams",
    "incidents",
    "fleet",
    "classifier",
    "classifier_paper",
    "speed",
    "gateway",
)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that docs/benchmarks.md describes")
    parser.add_argument("names", nargs="*", default=PARTS, help=f"any of {', '.join(PARTS)}")
    arguments = parser.parse_args()
    if not arguments.data.is_dir():
        parser.error(f"{arguments.data} is not a folder")

    # Before NumPy loads: one thread for all, and BLAS free to use the processor's best kernels.
    os.environ |= {f"{pool}_NUM_THREADS": "1" for pool in ("OMP", "OPENBLAS", "NUMBA")}
    for name in "OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE":
        os.environ.pop(name, None)
    warnings.simplefilter("ignore")  # the peers complain of repeated rows and constant columns

    for part, _, chosen in (name.partition(".") for name in arguments.names):
        if part not in PARTS:
            parser.error(f"there is no part {part!r}")
        for table in import_module(f"benchmarks.{part}").TABLES:
            if chosen in ("", table.__name__):
                print(f"## {part}.{table.__name__}\n{table.__doc__}\n")
                print(table(arguments.data).round(4).to_string(na_rep=""), end="\n\n", flush=True)


main()
