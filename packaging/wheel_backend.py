"""Builds Tercet's wheel: for pip (PEP 517), and as `wheel_backend.py PREFIX FOLDER` from an installed tree."""

import base64
import hashlib
import platform
import re
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
TAG = f"py3-none-linux_{platform.machine()}"


def manifest(key: str) -> str:
    values: list[str] = re.findall(rf'^{key} = "(.*)"', (ROOT / "Cargo.toml").read_text(), re.MULTILINE)
    return values[0]


NAME = f"tercet-{manifest('version')}"
METADATA = (
    f"Metadata-Version: 2.4\nName: tercet\nVersion: {manifest('version')}\n"
    f"Summary: {manifest('description')}\nLicense-Expression: {manifest('license')}\n"
)


def contents(prefix: Path) -> Iterator[tuple[str, bytes, int]]:
    """Each file's name in the wheel, its bytes and its mode. A wheel holds no links, so they become copies."""
    for file in sorted(path for path in prefix.rglob("*") if path.is_file()):
        name = file.relative_to(prefix).as_posix()
        # The linker reads this one, and takes a script in place of a third copy of the library.
        data = b"INPUT(libmpi_abi.so.1)\n" if name == "lib/libmpi_abi.so" else file.read_bytes()
        place = f"scripts/{file.name}" if name.startswith("bin/") else f"data/{name}"
        yield f"{NAME}.data/{place}", data, file.stat().st_mode
        # Started without mpiexec, mpi4py looks for its MPI in the environment's lib/.
        if name == "lib/tercet/libmpi.so":
            yield f"{NAME}.data/data/lib/libmpi.so", data, file.stat().st_mode
    yield f"{NAME}.dist-info/METADATA", METADATA.encode(), 0o100644
    wheel = f"Wheel-Version: 1.0\nGenerator: tercet\nRoot-Is-Purelib: false\nTag: {TAG}\n"
    yield f"{NAME}.dist-info/WHEEL", wheel.encode(), 0o100644


def pack(prefix: Path, folder: Path) -> str:
    wheel, record = f"{NAME}-{TAG}.whl", f"{NAME}.dist-info/RECORD"
    lines = []
    with zipfile.ZipFile(folder / wheel, "w") as archive:
        for name, data, mode in contents(prefix):
            entry = zipfile.ZipInfo(name)
            entry.external_attr = mode << 16
            archive.writestr(entry, data, zipfile.ZIP_DEFLATED)
            digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()
            lines.append(f"{name},sha256={digest},{len(data)}\n")
        archive.writestr(record, "".join(lines) + f"{record},,\n")
    return wheel


def build_wheel(wheel_directory: str, config_settings: object = None, metadata_directory: object = None) -> str:
    with tempfile.TemporaryDirectory() as prefix:
        subprocess.run(["make", "install", f"PREFIX={prefix}", "DESTDIR="], cwd=ROOT, check=True)
        return pack(Path(prefix), Path(wheel_directory))


def build_sdist(sdist_directory: str, config_settings: object = None) -> str:
    archive = Path(sdist_directory, f"{NAME}.tar.gz").resolve()
    with tempfile.TemporaryDirectory() as folder:
        details = Path(folder, "PKG-INFO")
        details.write_text(METADATA)
        command = ["git", "archive", f"--prefix={NAME}/", f"--add-file={details}", f"--output={archive}", "HEAD"]
        subprocess.run(command, cwd=ROOT, check=True)
    return archive.name


if __name__ == "__main__":
    print(Path(sys.argv[2], pack(Path(sys.argv[1]), Path(sys.argv[2]))))
