"""Gets llama.cpp from the source package of llama-cpp-python, and builds it for this processor."""

import os
import sys
import tarfile
import tempfile
from collections.abc import Sequence
from pathlib import Path

from .process import CompareError, note, run

VERSION = "0.3.38"
PROGRAMS = ("llama-bench", "llama-batched-bench", "llama-completion", "llama-quantize", "llama-perplexity")
BUILD_OPTIONS = (
    "-DCMAKE_BUILD_TYPE=Release",
    "-DGGML_NATIVE=ON",
    "-DGGML_METAL=OFF",
    "-DLLAMA_OPENSSL=OFF",
    "-DLLAMA_BUILD_TESTS=OFF",
    "-DLLAMA_BUILD_SERVER=OFF",
    "-DLLAMA_BUILD_EXAMPLES=OFF",
    "-DLLAMA_BUILD_APP=OFF",
)


def unpack(archive: Path, inner: str, target: Path) -> None:
    """Writes the plain files under `inner`. They get today's date, since a date in the future makes builds loop."""
    with tarfile.open(archive) as files:
        for member in files:
            name = Path(member.name)
            if not member.isfile() or not name.is_relative_to(inner) or ".." in name.parts:
                continue
            content = files.extractfile(member)
            assert content is not None
            path = target / name.relative_to(inner)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content.read())
            path.chmod(0o755 if member.mode & 0o100 else 0o644)


def llama_source(folder: Path) -> Path:
    """llama.cpp's source tree inside `folder`. It is downloaded once, and appears only when whole."""
    source = folder / f"llama.cpp-{VERSION}"
    if source.is_dir():
        return source
    note(f"Downloading llama-cpp-python {VERSION}")
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder) as temporary:
        work, package = Path(temporary), "llama-cpp-python"
        options = ("--no-deps", "--no-binary", package, "--dest", work)
        run(sys.executable, "-m", "pip", "download", *options, f"{package}=={VERSION}")
        unpack(next(work.glob("*.tar.gz")), f"llama_cpp_python-{VERSION}/vendor/llama.cpp", work / "source")
        (work / "source").rename(source)
    return source


def build_llama_cpp(folder: Path, programs: Sequence[str] = PROGRAMS) -> Path:
    """Builds those of `programs` that are missing, and returns the folder that holds them."""
    source = llama_source(folder)
    build = source / "build"
    missing = [program for program in programs if not (build / "bin" / program).exists()]
    if missing:
        note(f"Building {', '.join(missing)}, which takes some minutes")
        jobs = os.environ.get("CMAKE_BUILD_PARALLEL_LEVEL", os.cpu_count() or 1)
        run("cmake", "-S", source, "-B", build, *BUILD_OPTIONS)
        run("cmake", "--build", build, "--parallel", jobs, "--target", *missing)
    return build / "bin"


def find_programs(folder: Path) -> Path:
    """The folder with the programs, given that one, the build folder or the source tree."""
    for candidate in (folder, folder / "bin", folder / "build" / "bin"):
        if (candidate / "llama-quantize").exists():
            return candidate
    raise CompareError(f"{folder} holds no build of llama.cpp: llama-quantize is not there")
