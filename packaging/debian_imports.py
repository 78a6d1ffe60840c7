#!/usr/bin/env python3
"""Lists what Debian's packages import from MPICH or Open MPI and Tercet does not export.

    packaging/debian_imports.py PREFIX

It fetches every package that depends on either MPI's libraries, about 1 GB, a few at a time. Only their lists of symbols
are kept, in ~/.cache/tercet/imports. Nothing is installed. The exit status is 1 if anything is lacking.
"""

import json
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path
from typing import TypedDict

FAMILIES = {"mpich": r"^libmpich[0-9]+$", "openmpi": r"^libopenmpi[0-9]+(t64)?$"}
CACHE = Path.home() / ".cache/tercet/imports"
BATCH = 40


class Elf(TypedDict):
    name: str
    needed: list[str]
    imports: list[str]
    exports: list[str]


def output(*command: str | Path) -> str:
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


def symbols(path: Path, which: str) -> list[str]:
    lines = output("nm", "--dynamic", "--quiet", "--format=posix", which, path).splitlines()
    # A weak import need not be found.
    return [name.split("@")[0] for name, kind, *_ in map(str.split, lines) if kind not in "wv"]


def read_elf(path: Path, name: str, with_exports: bool) -> Elf:
    imports = symbols(path, "--undefined-only")
    if ".so" not in name:
        # A program defines the data that it imports, and has the loader copy it there.
        imports += re.findall(r"_COPY +\S+ +([^\s@]+)", output("readelf", "--wide", "--relocs", path))
    needed = re.findall(r"NEEDED +(\S+)", output("objdump", "--private-headers", path))
    exports = symbols(path, "--defined-only") if with_exports else []
    return Elf(name=name, needed=needed, imports=imports, exports=exports)


def read_deb(deb: Path, with_exports: bool) -> list[Elf]:
    files, copy = [], deb.with_suffix(".elf")
    unpacking = subprocess.Popen(["dpkg-deb", "--fsys-tarfile", deb], stdout=subprocess.PIPE)
    with unpacking, tarfile.open(fileobj=unpacking.stdout, mode="r|") as tar:
        for member in tar:
            content = tar.extractfile(member) if member.isfile() and "/lib/debug/" not in member.name else None
            # Programs and shared libraries, but no object files.
            if content and (start := content.read(18))[:4] == b"\x7fELF" and start[16] in (2, 3):
                with copy.open("wb") as file:
                    file.write(start)
                    shutil.copyfileobj(content, file)
                files.append(read_elf(copy, Path(member.name).name, with_exports))
    return files


def kept(package: dict[str, str]) -> Path:
    return CACHE / f"{package['Package']}_{package['Version']}_{package['Architecture']}.json"


def fetch(packages: list[dict[str, str]], with_exports: bool) -> None:
    new = [package for package in packages if not kept(package).exists()]
    for batch in (new[first : first + BATCH] for first in range(0, len(new), BATCH)):
        with tempfile.TemporaryDirectory() as folder:
            names = [f"{package['Package']}={package['Version']}" for package in batch]
            subprocess.run(["apt-get", "-qq", "download", *names], cwd=folder, check=True)
            for package in batch:
                deb = next(Path(folder).glob(f"{package['Package']}_*.deb"))
                kept(package).write_text(json.dumps(read_deb(deb, with_exports)))


def contents(package: dict[str, str]) -> list[Elf]:
    files: list[Elf] = json.loads(kept(package).read_text())
    return files


def available() -> list[dict[str, str]]:
    records = (dict(re.findall(r"(?m)^(\S+): (.*)", text)) for text in output("apt-cache", "dumpavail").split("\n\n"))
    ours = output("dpkg", "--print-architecture").strip()
    return [record for record in records if record.get("Architecture") == ours]


def source(package: dict[str, str]) -> str:
    return package.get("Source", package["Package"]).split()[0]


def uses(package: dict[str, str], runtime: dict[str, str]) -> bool:
    depends = runtime["Package"] in re.split(r"[ ,|]+", package.get("Depends", ""))
    return depends and source(package) != source(runtime)


def main(prefix: Path) -> int:
    CACHE.mkdir(parents=True, exist_ok=True)
    packages, checked, lacking = available(), set(), 0
    stand_ins = {path.name for path in (prefix / "lib/tercet").iterdir()}
    for family, pattern in FAMILIES.items():
        runtime = next(package for package in packages if re.match(pattern, package["Package"]))
        fetch([runtime], True)
        # The family's other libraries, such as OpenSHMEM's, are no part of MPI, and stay in use.
        replaced = [file for file in contents(runtime) if any(map(file["name"].startswith, stand_ins))]
        theirs = {symbol for file in replaced for symbol in file["exports"]}
        ours = [
            name for name in stand_ins if ".so." in name and any(file["name"].startswith(name) for file in replaced)
        ]
        libraries = [prefix / f"lib/libtercet-{family}.so", *(prefix / "lib/tercet" / name for name in ours)]
        missing = theirs.difference(*(symbols(library, "--defined-only") for library in libraries))
        users = [package for package in packages if uses(package, runtime)]
        fetch(users, False)
        for package in users:
            checked.add(package["Package"])
            for file in contents(package):
                if names := sorted(missing.intersection(file["imports"])):
                    print(f"{package['Package']}: {file['name']} [{family}]: {' '.join(names)}")
                    lacking += len(names)
    print(f"{len(checked)} packages, {lacking} imports lacking")
    return int(lacking > 0 or not checked)


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])) if len(sys.argv) == 2 else __doc__)
