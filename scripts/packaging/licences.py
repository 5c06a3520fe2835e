"""Gathers the licences of the libraries that a ready package holds."""

import hashlib
import importlib.metadata
import json
import shutil
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

# These may be compiled in, and then leave no file of their own in a package.
COMPILED_IN = {"cli11", "fmt", "libboost-headers", "libutf8proc", "nlohmann_json", "pcre2", "xxhash"}
COMPILED_IN |= {"ggml", "libcsv", "libstdc++", "utfcpp"}

# Some packages keep the full text only among their docs.
TEXTS_IN_DOCS = ["share/doc/*/LICEN[CS]E*", "share/doc/*/README.ijg"]

PREFACE = """\
This package holds the libraries below. The folder of each name has its licence.

Those under the LGPL are files of their own, which you may replace. Their sources are at the addresses given, and the
recipes that built them are conda-forge's. libcsv and md4c are Debian's builds.

"""


@dataclass
class Library:
    name: str
    version: str
    licence: str
    home: str
    texts: list[Path]
    files: list[Path]


def conda_libraries(prefix: Path) -> Iterator[Library]:
    for path in sorted(prefix.glob("conda-meta/*.json")):
        record = json.loads(path.read_text())
        info = Path(record["extracted_package_dir"], "info")
        about = json.loads((info / "about.json").read_text())
        files = [prefix / name for name in record["files"]]
        texts = [*info.glob("licenses/**/*"), *(file for file in files if any(map(file.match, TEXTS_IN_DOCS)))]
        yield Library(record["name"], record["version"], record["license"], about.get("home", ""), texts, files)


def other_libraries(kit: Path) -> Iterator[Library]:
    docs = kit / "debian/usr/share/doc"
    texts = [docs / "libcsv-dev/copyright", Path("/usr/share/common-licenses/LGPL-2.1")]
    files = [kit / "libraries/lib/libcsv.so.3"]
    yield Library("libcsv", "3", "LGPL-2.1-or-later", "https://sourceforge.net/projects/libcsv", texts, files)
    files = [kit / "libraries/lib/libmd4c.so.0"]
    yield Library("md4c", "", "MIT", "https://github.com/mity/md4c", [docs / "libmd4c-dev/copyright"], files)
    yield Library("utfcpp", "", "BSL-1.0", "https://github.com/nemtrif/utfcpp", [docs / "libutfcpp-dev/copyright"], [])
    texts = [kit / "tools/share/licenses/gcc/RUNTIME.LIBRARY.EXCEPTION"]
    yield Library("libstdc++", "12", "GPL-3.0 WITH GCC-exception-3.1", "https://gcc.gnu.org", texts, [])
    # The codebooks of GGUF's types.
    yield Library("ggml", "", "MIT", "https://github.com/ggml-org/ggml", [Path(__file__).with_name("LICENSE.ggml")], [])


def nanobind() -> Library:
    package = importlib.metadata.distribution("nanobind")
    texts = [Path(file.locate()) for file in package.files or [] if file.name == "LICENSE" and "dist-info" in str(file)]
    return Library("nanobind", package.version, "BSD-3-Clause", "https://github.com/wjakob/nanobind", texts, [])


def bundled_name(file: Path) -> str:
    """What auditwheel calls its copy of a library."""
    stem, _, ending = file.name.partition(".")
    return f"{stem}-{hashlib.sha256(file.read_bytes()).hexdigest()[:8]}.{ending}"


def libraries_in(kit: Path, bundled: Path) -> list[Library]:
    """Those that are compiled in, and those in the folder `bundled`, all of which must come from the kit."""
    unknown = {file.name for file in bundled.iterdir()}
    found = []
    for library in [*conda_libraries(kit / "libraries"), *conda_libraries(kit / "terminal"), *other_libraries(kit)]:
        own = unknown & {bundled_name(file) for file in library.files if ".so" in file.suffixes and file.is_file()}
        unknown -= own
        if own or library.name in COMPILED_IN:
            found.append(library)
    if unknown:
        raise SystemExit(f"no licence is known for {', '.join(sorted(unknown))}")
    return found


def write(libraries: Iterable[Library], folder: Path) -> None:
    lines = []
    for library in sorted(libraries, key=lambda library: library.name):
        texts = [text for text in library.texts if not text.is_dir()]
        if not texts:
            raise SystemExit(f"the text of {library.name}'s licence is missing")
        (folder / library.name).mkdir(parents=True)
        for text in texts:
            shutil.copyfile(text, folder / library.name / text.name)
        lines.append(f"{library.name:<18}{library.version:<14}{library.licence:<38}{library.home}\n")
    (folder / "README.txt").write_text(PREFACE + "".join(lines))
