#!/usr/bin/env python3
"""Times Debian's two builds of NWChem on Tercet and on the MPIs of each build's family, and compares their energies."""

import argparse
import re
import statistics
import sys
import tempfile
from pathlib import Path

from mpis import Mpi, peers

FAMILIES = {"mpich": ["mpich", "intel"], "openmpi": ["openmpi"]}


def run(mpi: Mpi, build: str, deck: Path, ranks: int) -> tuple[float, float]:
    """The seconds that the job took, and its last energy."""
    with tempfile.TemporaryDirectory() as folder:
        settings = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"} | mpi.tunings[0]
        if mpi.name != "tercet":
            # Debian gives MPICH's libraries names of its own.
            for part, debian_part in (("", "ch"), ("fort", "chfort")):
                Path(folder, f"libmpi{debian_part}.so.12").symlink_to(mpi.prefix / f"lib/libmpi{part}.so.12")
            settings["LD_LIBRARY_PATH"] = f"{folder}:{mpi.prefix}/lib"
        job = mpi.launch(ranks, [f"nwchem.{build}", str(deck)], settings, Path(folder), limit=600)
    energies = re.findall(r"Total \w+ energy\s*[=:]?\s*(-\d+\.\d+)", job.output)
    if not job.ended_well or not energies:
        sys.exit(f"nwchem.{build} failed on {mpi.name}: {job.errors[-300:]}")
    print(f"nwchem.{build:8} {mpi.name:8} {job.seconds:6.2f} s  {energies[-1]}", flush=True)
    return job.seconds, float(energies[-1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--prefix", type=Path, required=True, help="where Tercet is installed")
    parser.add_argument("--ranks", type=int, default=2)
    parser.add_argument("deck", type=Path)
    args = parser.parse_args()
    ratios = []
    for build, names in FAMILIES.items():
        mpis = [Mpi("tercet", args.prefix.resolve()), *(peer for peer in peers() if peer.name in names)]
        (seconds, energy), *theirs = (run(mpi, build, args.deck.resolve(), args.ranks) for mpi in mpis)
        if any(abs(energy - other) > 1e-6 for _, other in theirs):
            sys.exit("the energies differ")
        ratios.append(seconds / min(theirs)[0])
    print(f"geomean {statistics.geometric_mean(ratios):.3f} worst {max(ratios):.3f}")


if __name__ == "__main__":
    main()
