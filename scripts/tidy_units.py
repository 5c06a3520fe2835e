"""tidy_units.py BUILD SOURCE...: prints the files to give clang-tidy so that it reads those sources, one on a line.

A source of a unity build is read through the file that includes it. That is several times as quick as one by one, since
most of the time goes on the standard library's headers.
"""

import json
import re
import sys
from pathlib import Path


def units(build: Path, sources: list[Path]) -> set[Path]:
    included_by: dict[Path, Path] = {}
    for command in json.loads((build / "compile_commands.json").read_text()):
        unit = Path(command["file"])
        if unit.parent.name == "Unity":
            for name in re.findall(r'^#include "(.+)"', unit.read_text(), re.MULTILINE):
                included_by[Path(name).resolve()] = unit
    return {included_by.get(source.resolve(), source) for source in sources}


if __name__ == "__main__":
    print(*sorted(units(Path(sys.argv[1]), [Path(name) for name in sys.argv[2:]])), sep="\n")
