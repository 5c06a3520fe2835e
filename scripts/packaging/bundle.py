"""python -m scripts.packaging.bundle KIT WHEEL INSTALLED OUTPUT

Turns a plain wheel and an installed copy into the ready packages, by adding the libraries that they need.
"""

import shutil
import subprocess
import sys
import tarfile
from pathlib import Path
from tempfile import TemporaryDirectory

from scripts.packaging import licences

PLATFORM = "manylinux_2_28_x86_64"
BACKEND = "nanobind-backend>=1.0"


def run(*command: str | Path) -> None:
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)


def only(folder: Path, pattern: str) -> Path:
    [path] = folder.glob(pattern)
    return path


def binaries(tree: Path) -> list[Path]:
    files = [path for path in tree.rglob("*") if path.is_file() and not path.is_symlink()]
    return [file for file in files if file.read_bytes().startswith(b"\x7fELF")]


def unpack(wheel: Path, folder: Path) -> Path:
    run("wheel", "unpack", "--dest", folder, wheel)
    return only(folder, "*/")


def repair(tree: Path, kit: Path, suffix: str, work: Path) -> Path:
    """Copies an unpacked wheel, and adds its libraries in the folder NAME + `suffix`."""
    for binary in binaries(tree):
        # The compiler's leads to its own folder, which has other builds of some libraries.
        run("patchelf", "--remove-rpath", binary)
    work.mkdir()
    run("wheel", "pack", "--dest-dir", work, tree)
    options = [f"--plat={PLATFORM}", "--only-plat", f"--lib-sdir={suffix}", f"--ldpaths={kit / 'libraries/lib'}"]
    run("auditwheel", "repair", *options, "--zip-compression-level=0", "-w", work / "repaired", only(work, "*.whl"))
    return unpack(only(work / "repaired", "*.whl"), work / "unpacked")


def make_wheel(plain: Path, kit: Path, work: Path, output: Path) -> None:
    tree = repair(unpack(plain, work / "plain"), kit, ".libs", work / "wheel")
    info = only(tree, "*.dist-info")
    folder = info / "licenses/third-party"
    licences.write([*licences.libraries_in(kit, tree / "dunnock.libs"), licences.nanobind()], folder)
    texts = sorted(path.relative_to(folder.parent) for path in folder.rglob("*") if path.is_file())
    # Only this wheel needs the backend: one that is built from source has nanobind compiled in.
    fields = f"Requires-Dist: {BACKEND}\n" + "".join(f"License-File: {text}\n" for text in texts)
    head, _, description = (info / "METADATA").read_text(encoding="utf-8").partition("\n\n")
    (info / "METADATA").write_text(f"{head}\n{fields}\n{description}", encoding="utf-8")
    run("wheel", "pack", "--dest-dir", output, tree)


def bundle_libraries(prefix: Path, kit: Path, work: Path) -> None:
    """auditwheel takes only wheels, so the binaries pose as one. It is named so that their libraries go under lib/."""
    tree = work / "lib-0"
    for binary in binaries(prefix):
        copy = tree / binary.relative_to(prefix)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(binary, copy)
    info = tree / "lib-0.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: lib\nVersion: 0\n")
    (info / "WHEEL").write_text("Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: py3-none-linux_x86_64\n")
    repaired = repair(tree, kit, "/dunnock", work / "archive")
    shutil.copytree(repaired, prefix, dirs_exist_ok=True, ignore=shutil.ignore_patterns("*.dist-info"))


def owned_by_root(member: tarfile.TarInfo) -> tarfile.TarInfo:
    member.uid = member.gid = 0
    member.uname = member.gname = "root"
    member.mode = 0o755 if member.mode & 0o100 else 0o644
    return member


def make_archive(prefix: Path, name: str, kit: Path, work: Path, output: Path) -> None:
    bundle_libraries(prefix, kit, work)
    licences.write(licences.libraries_in(kit, prefix / "lib/dunnock"), prefix / "share/doc/dunnock/third-party")
    with tarfile.open(output / f"{name}.tar.gz", "w:gz") as archive:
        archive.add(prefix, name, filter=owned_by_root)


def main(kit: Path, wheel: Path, installed: Path, output: Path) -> None:
    output.mkdir(parents=True)
    version = wheel.name.split("-")[1]
    with TemporaryDirectory() as work:
        make_wheel(wheel, kit, Path(work), output)
        make_archive(installed, f"dunnock-{version}-linux-x86_64", kit, Path(work), output)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
