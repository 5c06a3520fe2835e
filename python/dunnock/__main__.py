"""The `dunnock` command, which is the native program that comes in the package."""

import os
import sys
from typing import NoReturn


def main() -> NoReturn:
    program = os.path.join(os.path.dirname(__file__), "bin", "dunnock")
    os.execv(program, [program, *sys.argv[1:]])


if __name__ == "__main__":
    main()
