"""Measure fedgrav beside its peers: `python -m benchmarks DATA [PART or PART.TABLE ...]`."""

import argparse
import os
import warnings
from collections.abc import Callable
from importlib import import_module
from inspect import getdoc
from pathlib import Path

PARTS = (
    "rows",
    "streams",
    "sensors",
    "incidents",
    "networks",
    "mechanisms",
    "fleet",
    "scale",
    "classifier",
    "classifier_paper",
    "speed",
    "interfaces",
    "commands",
    "gateway",
    "crowd",
    "paper",
)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that docs/benchmarks.md describes")
    parser.add_argument("names", nargs="*", default=PARTS, help=f"any of {', '.join(PARTS)}")
    parser.add_argument("--out", type=Path, help="a folder in which to save each table as CSV")
    arguments = parser.parse_intermixed_args()
    if not arguments.data.is_dir():
        parser.error(f"{arguments.data} is not a folder")
    if arguments.out:
        arguments.out.mkdir(parents=True, exist_ok=True)

    # Before NumPy loads: one thread for all, and BLAS free to use the processor's best kernels.
    os.environ |= {f"{pool}_NUM_THREADS": "1" for pool in ("OMP", "OPENBLAS", "NUMBA")}
    for name in "OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE":
        os.environ.pop(name, None)
    warnings.simplefilter("ignore")  # the peers complain of repeated rows and constant columns

    for name, table in _tables(arguments.names, parser).items():
        print(f"## {name}\n{getdoc(table)}\n")
        result = table(arguments.data)
        print(result.round(4).to_string(na_rep=""), end="\n\n", flush=True)
        if arguments.out:
            result.to_csv(arguments.out / f"{name}.csv", float_format="%.6g")


def _tables(names: list[str], parser: argparse.ArgumentParser) -> dict[str, Callable]:
    tables = {}
    for name in names:
        part = name.partition(".")[0]
        known = import_module(f"benchmarks.{part}").TABLES if part in PARTS else ()
        offered = {f"{part}.{table.__name__}": table for table in known}
        if not (chosen := {key: table for key, table in offered.items() if name in (part, key)}):
            parser.error(f"there is no {name!r}; choose from {', '.join(offered or PARTS)}")
        tables |= chosen
    return tables


main()
