"""Checks that each C++ file given, relative to the repository root, includes only what its folder may use."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

# The folders of src/, from the bottom up.
LAYERS = ["base", "formats", "hub", "text", "sampling", "chat", "constraint", "models", "backends", "tasks", "engine"]
HIDDEN_FROM_TASKS = {"formats", "hub", "models", "backends"}
INTRINSICS = re.compile(r"\w*intrin\.h|arm_neon\.h|simde/.*")
INCLUDE = re.compile(r'\s*#\s*include\s*([<"])(.+?)[>"]')


def usable_layers(path: Path) -> set[str]:
    top, folder = path.parts[:2]
    if top == "src":
        below = set(LAYERS[: LAYERS.index(folder) + 1])
        return below - HIDDEN_FROM_TASKS if folder == "tasks" else below
    return {"apps": {"base"}, "include": set(), "python": set(), "examples": set()}.get(top, set(LAYERS))


def fault(path: Path, header: str, quoted: bool) -> str | None:
    layer = header.split("/")[0]
    if layer == "..":
        return "name a header by its path from src/ or include/"
    if layer in LAYERS and layer not in usable_layers(path):
        return f"{path.parent} may not use src/{layer}"
    if path.parts[0] == "include" and not quoted and not header.isidentifier():
        return "a public header may use only the standard library and other public headers"
    in_kernels = path.is_relative_to("src/base") or path.is_relative_to("src/backends/cpu/kernels")
    if path.parts[0] == "src" and INTRINSICS.fullmatch(header) and not in_kernels:
        return "intrinsics belong in src/base and src/backends/cpu/kernels"
    return None


def faults(path: Path) -> Iterator[str]:
    if path.parts[0] == "src" and path.parts[1] not in LAYERS:
        yield f"{path}: its folder has no place among the layers in scripts/check_layers.py"
        return
    for number, line in enumerate(path.read_text(encoding="utf-8").splitlines(), start=1):
        if (include := INCLUDE.match(line)) and (problem := fault(path, include[2], quoted=include[1] == '"')):
            yield f"{path}:{number}: {include[2]}: {problem}"


if __name__ == "__main__":
    sys.exit("\n".join(problem for name in sys.argv[1:] for problem in faults(Path(name))) or None)
