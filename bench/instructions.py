#!/usr/bin/env python3
"""Prints the instructions that an 8-byte MPI_Send and MPI_Recv between two nodes take above UCX or libfabric.

Run it as `c-tests/hosts/cluster 2 bench/instructions.py --hosts node1:1,node2:1 PREFIX...`,
with Tercet's prefix and MPICH's. It needs valgrind.
"""

import argparse
import os
import re
import statistics
import subprocess
import tempfile
from pathlib import Path

SOURCE = Path(__file__).resolve().parent / "instructions.c"
CALLS = ("send", "receive", "nothing")
NETWORK = re.compile(r"/lib(uc[pstm]|fabric)[^/]*$")
MPI = re.compile(r"/lib(mpi|tercet)[^/]*$")


def above_network(profile: str) -> int:
    """The total, less the calls into the network's library, plus its calls back."""
    total, caller, callee = 0, "", ""
    lines = iter(profile.splitlines())
    for line in lines:
        if line.startswith("totals:"):
            total += int(line.split()[1])
        elif line.startswith("ob="):
            caller = line
        elif line.startswith("cob="):
            callee = line
        elif line.startswith("calls="):
            cost = int([*next(lines).split(), "0"][1])
            if MPI.search(caller) and NETWORK.search(callee):
                total -= cost
            elif NETWORK.search(caller) and MPI.search(callee):
                total += cost
            callee = ""
    return total


def count(prefix: Path, hosts: str, network: str) -> list[float]:
    settings = os.environ | {"MPICH_CC": "cc", "TERCET_NETWORK": network, "MPIR_CVAR_CH4_NETMOD": network}
    with tempfile.TemporaryDirectory(dir=".") as folder:
        program = str(Path(folder).resolve() / "program")
        build = [f"{prefix}/bin/mpicc", "-O2", str(SOURCE), "-o", program, f"-Wl,-rpath,{prefix}/lib"]
        subprocess.run(build, env=settings, check=True)
        callgrind = ["valgrind", "-q", "--tool=callgrind", "--collect-atstart=no", "--compress-strings=no"]
        callgrind += [f"--callgrind-out-file={program}.out"]
        ranks = ["-n", "1", *callgrind, program, ":", "-n", "1", program]
        subprocess.run([f"{prefix}/bin/mpiexec", "-host", hosts, *ranks], env=settings, check=True, timeout=600)
        profiles = [path.read_text() for path in Path(folder).glob("program.out.*")]
    costs = ([above_network(it) for it in profiles if f"Client Request: {call}\n" in it] for call in CALLS)
    *calls, nothing = (statistics.median(samples) for samples in costs)
    return [cost - nothing for cost in calls]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prefixes", nargs="+", type=Path)
    parser.add_argument("--hosts", required=True, help="two hosts with a slot each")
    parser.add_argument("--network", default="ucx", choices=["ucx", "ofi"])
    arguments = parser.parse_args()
    print(f"{'send':>8}{'receive':>9}")
    for prefix in arguments.prefixes:
        send, receive = count(prefix.resolve(), arguments.hosts, arguments.network)
        print(f"{send:8.0f}{receive:9.0f}  {prefix}", flush=True)


if __name__ == "__main__":
    main()
