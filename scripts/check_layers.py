"""Checks that each C++ or CUDA file given, relative to the repository root, includes only what its folder may use."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

# The folders of src/, from the bottom up, as docs/architecture.md lists them.
LAYERS = ["base", "formats", "hub", "text", "media", "sampling", "constraint", "chat", "options", "models", "backends"]
LAYERS += ["tasks", "session", "testing", "loading", "conversation", "serving", "batch"]
HIDDEN_FROM_TASKS = {"formats", "hub", "models", "backends"}
EXECUTORS = ["cpu", "cuda"]
APPS = ["server", "cli"]

SYSTEM_FILES = "cpuid dirent dlfcn fcntl glob grp ifaddrs langinfo malloc netdb poll pthread pwd sched semaphore"
SYSTEM_FILES += " signal spawn strings syslog termios unistd windows io psapi winsock2 hwloc"
SYSTEM = rf"(sys|linux|asm|mach|net|netinet|arpa)/.*|({'|'.join(SYSTEM_FILES.split())})\.h|csignal"

# Headers that tie a file to a system or to some hardware, and the folders of the product that may include them.
HOMES = {
    SYSTEM: ["src/base/os"],
    r"\w*intrin\.h|arm_neon\.h|simde/.*": ["src/base", "src/backends/cpu/kernels"],
    r"cuda\w*\.h|cublas\w*\.h|mma\.h|(cuda|cub|thrust)/.*": ["src/backends/cuda"],
}
INCLUDE = re.compile(r'\s*#\s*include\s*([<"])(.+?)[>"]')


def usable_folders(path: Path) -> set[str]:
    """What a header's name may start with, of the layers and the apps."""
    top, folder = path.parts[:2]
    if top == "src":
        below = set(LAYERS[: LAYERS.index(folder) + 1])
        return below - HIDDEN_FROM_TASKS if folder == "tasks" else below
    if top == "c":
        return {"base"}
    if top == "apps":
        return {"base", *APPS[: APPS.index(folder) + 1]}
    return {*LAYERS, *APPS} if top in ("tests", "benchmarks") else set()


def is_standard(header: str) -> bool:
    return header.isidentifier() or header in ("stddef.h", "stdint.h")


def fault(path: Path, header: str, quoted: bool) -> str | None:
    top, parts = path.parts[0], header.split("/")
    if ".." in parts:
        return "name a header by its path from src/ or include/"
    if parts[0] in LAYERS + APPS and parts[0] not in usable_folders(path):
        return f"{path.parent} may not use {parts[0]}"
    if path.is_relative_to("src/backends"):
        for executor in EXECUTORS:
            named = header.startswith(f"backends/{executor}/") or (quoted and parts[0] == executor)
            if named and path.parts[2] != executor:
                return "executors share only what lies in src/backends/shared, which knows none of them"
    if top == "include" and not (parts[0] == "dunnock" if quoted else is_standard(header)):
        return "a public header may use only the standard library and other public headers"
    for pattern, homes in HOMES.items():
        at_home = top in ("tests", "benchmarks") or any(path.is_relative_to(home) for home in homes)
        if re.fullmatch(pattern, header) and not at_home:
            return f"this belongs in {' or '.join(homes)}"
    return None


def has_a_place(path: Path) -> bool:
    if path.is_relative_to("src/backends"):
        return path.parts[2] in [*EXECUTORS, "shared"]
    folders = {"src": LAYERS, "apps": APPS}.get(path.parts[0])
    return folders is None or path.parts[1] in folders


def faults(path: Path) -> Iterator[str]:
    if not has_a_place(path):
        yield f"{path}: its folder has no place in scripts/check_layers.py"
        return
    for number, line in enumerate(path.read_text(encoding="utf-8").splitlines(), start=1):
        if (include := INCLUDE.match(line)) and (problem := fault(path, include[2], quoted=include[1] == '"')):
            yield f"{path}:{number}: {include[2]}: {problem}"


if __name__ == "__main__":
    sys.exit("\n".join(problem for name in sys.argv[1:] for problem in faults(Path(name))) or None)
