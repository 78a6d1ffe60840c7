#!/usr/bin/env python3
"""Prints what a job of up to 100,000 ranks costs mpiexec and one real rank. The other hosts are simulated.

Run it as `bench/launch.py PREFIX` in the checkout. It fails if mpiexec needs 2 s of CPU.
"""

import argparse
import json
import os
import subprocess
import tempfile
from pathlib import Path

SOURCE = Path(__file__).resolve().parent / "launch.c"
RANKS_PER_HOST = 100


def simulator() -> str:
    """The command that stands in for ssh: mpiexec's unit tests."""
    build = ["cargo", "test", "-q", "--no-run", "-p", "tercet-launcher", "--bin", "mpiexec", "--message-format=json"]
    messages = map(json.loads, subprocess.check_output(build, cwd=SOURCE.parent, text=True).splitlines())
    tests = next(message["executable"] for message in messages if message.get("executable"))
    return f"{tests} --ignored --exact simulation::a_proxy_and_all_below_it --"


def cost(command: list[str], status: int) -> tuple[float, float]:
    """mpiexec's own seconds of CPU, and its most megabytes."""
    job = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    os.waitid(os.P_PID, job.pid, os.WEXITED | os.WNOWAIT)
    nanoseconds = int(Path(f"/proc/{job.pid}/schedstat").read_text().split()[0])
    _, ending, usage = os.wait4(job.pid, 0)
    if os.waitstatus_to_exitcode(ending) != status:
        raise SystemExit(f"the job {command[-1]} did not end with status {status}")
    return nanoseconds / 1e9, usage.ru_maxrss / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prefix", type=Path)
    tools = parser.parse_args().prefix / "bin"
    mpiexec = [str(tools / "mpiexec"), "-launcher", "ssh", "-launcher-exec", simulator(), "--stdin", "none", "-H"]
    print("| Ranks | Hosts | mpiexec's CPU | With a deadlock | mpiexec's memory | A rank's MPI_Init | Its memory |")
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([tools / "mpicc", "-O2", SOURCE, "-o", f"{folder}/rank"], check=True)
        for count in (10, 100, 1000):
            hosts = ",".join(f"simulated{host}:{RANKS_PER_HOST}" for host in range(count))
            seconds, megabytes = cost([*mpiexec, hosts, "ends"], 0)
            stuck, _ = cost([*mpiexec, hosts, "deadlocks"], 125)
            said = subprocess.check_output([*mpiexec, f"localhost,{hosts}", f"{folder}/rank"], text=True)
            milliseconds, kilobytes = said.split("rank: ")[1].split()[:2]
            row = f"{seconds:.3f} s | {stuck:.3f} s | {megabytes:.0f} MB | {milliseconds} ms | {int(kilobytes):,} KB"
            print(f"| {count * RANKS_PER_HOST:,} | {count:,} | {row} |")
            if max(seconds, stuck) >= 2:
                raise SystemExit("mpiexec needs too much CPU")


if __name__ == "__main__":
    main()
