#!/usr/bin/env python3
"""Runs sizes.c on Tercet and on other MPIs in turn, each with its defaults, and prints microseconds side by side.

Debian's MPICH and Open MPI take part where they are installed, unless other prefixes are named.
"""

import argparse
import os
import shutil
import statistics
import subprocess
import tempfile
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

SOURCE = Path(__file__).resolve().parent / "sizes.c"
Row = tuple[str, int]
Table = dict[Row, dict[str, float]]


@dataclass
class Mpi:
    name: str
    mpicc: str
    mpiexec: str
    prefix: Path | None = None

    @staticmethod
    def under(prefix: Path, name: str) -> "Mpi":
        return Mpi(name, f"{prefix}/bin/mpicc", f"{prefix}/bin/mpiexec", prefix)

    def call(self, *command: str) -> str:
        settings = {f"{family}_CC": "cc" for family in ("MPICH", "OMPI", "I_MPI")}
        settings |= {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1", "I_MPI_FABRICS": "shm"}
        if self.prefix:
            settings |= {"I_MPI_ROOT": str(self.prefix), "PATH": f"{self.prefix}/bin:{os.environ['PATH']}"}
        return subprocess.check_output(command, env=os.environ | settings, text=True, timeout=600)

    def build(self, program: str) -> None:
        search = [f"-Wl,-rpath,{self.prefix}/lib"] if self.prefix else []
        self.call(self.mpicc, "-O2", "-pthread", str(SOURCE), "-o", program, *search)

    def run(self, program: str) -> dict[Row, float]:
        output = self.call(self.mpiexec, "-n", "2", "--bind-to", "core", program)
        output += self.call(self.mpiexec, "-n", "1", "--bind-to", "none", program, "threads")
        rows = (words for words in map(str.split, output.splitlines()) if len(words) == 3)
        return {(name, int(size)): float(time) for name, size, time in rows}


def measure(mpis: list[Mpi], rounds: int) -> Table:
    samples: dict[Row, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    with tempfile.TemporaryDirectory() as folder:
        for mpi in mpis:
            mpi.build(f"{folder}/{mpi.name}")
        for mpi in mpis * rounds:
            for row, time in mpi.run(f"{folder}/{mpi.name}").items():
                samples[row][mpi.name].append(time)
    return {row: {name: statistics.median(times) for name, times in by_mpi.items()} for row, by_mpi in samples.items()}


def show(table: Table, names: list[str]) -> None:
    print(f"{'':12}{'bytes':>10}" + "".join(f"{name:>12}" for name in names) + f"{'ratio':>8}")
    for (kind, size), times in table.items():
        best = min((times[name] for name in names[1:]), default=times[names[0]])
        cells = "".join(f"{times[name]:12.3f}" for name in names)
        print(f"{kind:12}{size:10}{cells}{times[names[0]] / best:8.2f}")
    gains = (table["one-thread", 8][name] / table["two-threads", 8][name] for name in names)
    print(f"{'gain of a 2nd thread':22}" + "".join(f"{gain:12.2f}" for gain in gains))


def plot(table: Table, names: list[str], file: Path) -> None:
    from matplotlib import pyplot

    kinds = [kind for kind, size in table if size == 1024]
    figure, panels = pyplot.subplots(2, len(kinds) // 2, figsize=(10, 7), layout="constrained")
    for kind, panel in zip(kinds, panels.flat):
        sizes = [size for other, size in table if other == kind and size > 0]
        for name in names:
            times = [table[kind, size][name] for size in sizes]
            panel.loglog(sizes, times, label=name, linewidth=2.2 if name == names[0] else 1)
        panel.set(title=kind, xlabel="bytes", ylabel="microseconds")
        panel.grid(alpha=0.3)
    panels.flat[0].legend()
    figure.savefig(file, dpi=90)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tercet", type=Path, help="where Tercet is installed")
    parser.add_argument("peers", type=Path, nargs="*", help="prefixes of other MPIs")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--plot", type=Path, help="an image file to draw; needs matplotlib")
    args = parser.parse_args()
    debian = [Mpi(name, f"mpicc.{name}", f"mpiexec.{name}") for name in ("mpich", "openmpi")]
    named = [Mpi.under(prefix.resolve(), prefix.name) for prefix in args.peers]
    mpis = [Mpi.under(args.tercet.resolve(), "tercet"), *(named or [mpi for mpi in debian if shutil.which(mpi.mpicc)])]
    table, names = measure(mpis, args.rounds), [mpi.name for mpi in mpis]
    show(table, names)
    if args.plot:
        plot(table, names, args.plot)


if __name__ == "__main__":
    main()
