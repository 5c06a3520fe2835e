"""Times dunnock in turns with a native llama.cpp, and any other llama-bench, on the same files of random weights.

Prints Markdown tables and draws a chart. The files take 3.5 GB, and are kept, as is llama.cpp's build.
"""

import argparse
import platform
import re
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from .chart import chart
from .engines import DASLLAMA, LLAMA_CPP, OURS, Dasllama, Dunnock, Engine, LlamaBench, LlamaCpp
from .files import ALL_FILES, FILES
from .llama_source import build_llama_cpp, find_programs
from .make_files import make_files
from .measure import Task, measure
from .process import CompareError, note, run
from .results import Results
from .table import report
from .work import WORKS

ROOT = Path(__file__).resolve().parents[2]
OUT = ROOT / "build" / "compare"


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be 1 or more")
    return int(text)


def peer(text: str) -> tuple[str, Path]:
    name, _, path = text.partition("=")
    if not path or name in ("", OURS, LLAMA_CPP, DASLLAMA):
        raise argparse.ArgumentTypeError("expected NAME=PATH with a name of its own, such as ik=ik/bin/llama-bench")
    if not Path(path).is_file():
        raise argparse.ArgumentTypeError(f"no such program: {path}")
    return name, Path(path).absolute()


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("scripts/compare", description=__doc__)
    add = parser.add_argument
    rows, files = [work.name for work in WORKS], [file.name for file in ALL_FILES]
    usual = [file.name for file in FILES]
    add("--rows", nargs="+", type=str.lower, choices=rows, default=rows, help="prefill also gives peak memory")
    add("--files", nargs="+", type=str.lower, choices=files, default=usual, metavar="FILE", help=", ".join(files))
    add("--rounds", type=positive, default=5, help="each figure is the median of this many (default: 5)")
    add("--threads", type=positive, default=2, help="for every engine (default: 2)")
    add("--peer", type=peer, action="append", default=[], metavar="NAME=PATH", help="another llama-bench")
    add("--dasllama", type=Path, metavar="PATH", help="dasllama-bench, as one more peer. Needs Linux")
    add("--llama-cpp", type=Path, metavar="DIR", help="use this build of llama.cpp, and make none")
    add("--dunnock", type=Path, default=ROOT / "build/release/dunnock", metavar="PATH", help="the program to time")
    add("--files-dir", type=Path, default=OUT / "files", metavar="DIR", help="where the files are kept")
    add("--results", type=Path, default=OUT / "results.json", metavar="FILE", help="saved after each turn")
    add("--chart", type=Path, default=OUT / "speed.svg", metavar="FILE", help="where the chart goes")
    add = parser.add_mutually_exclusive_group().add_argument
    add("--resume", action="store_true", help="keep the saved results, and add the rounds that they lack")
    add("--update", action="store_true", help="measure these rows anew; keep the other rows and the peers' settings")
    add("--report", action="store_true", help="measure nothing: print and draw the saved results")
    return parser.parse_args()


def processor_name() -> str:
    if sys.platform == "darwin":
        return run("sysctl", "-n", "machdep.cpu.brand_string").stdout.strip()
    name = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return name[1].strip() if name else platform.machine()


def starting_results(options: argparse.Namespace, tasks: list[Task]) -> Results:
    fresh = Results(processor_name(), options.threads)
    if not (options.resume or options.update) or not options.results.exists():
        return fresh
    saved = Results.load(options.results)
    if (saved.processor, saved.threads) != (fresh.processor, fresh.threads):
        raise CompareError(f"{options.results} is from {saved.threads} threads of {saved.processor}")
    if options.update:
        for task in tasks:
            saved.forget(task.work, task.file)
    return saved


def compare(options: argparse.Namespace) -> Results:
    tasks = [
        Task(work, file, options.files_dir / f"{file.name}.gguf")
        for work in WORKS
        for file in work.files
        if work.name in options.rows and file.name in options.files
    ]
    if not tasks:
        raise CompareError("none of these rows runs on these files")
    if not options.dunnock.is_file():
        raise CompareError(f"{options.dunnock} is not built")
    programs = find_programs(options.llama_cpp.absolute()) if options.llama_cpp else build_llama_cpp(OUT)
    # In a process of its own, since Linux counts this one's peak memory towards every program that it starts.
    with ProcessPoolExecutor(1) as pool:
        files = [task.file for task in tasks]
        pool.submit(
            make_files, files, options.files_dir, programs / "llama-quantize", options.dunnock.absolute()
        ).result()

    ours = Dunnock(OURS, options.dunnock.absolute(), options.threads)
    llama_cpp = LlamaCpp(LLAMA_CPP, programs / "llama-bench", options.threads)
    others: list[Engine] = [LlamaBench(name, path, options.threads) for name, path in dict(options.peer).items()]
    if options.dasllama:
        others.append(Dasllama(DASLLAMA, options.dasllama.absolute(), options.threads))
    results = starting_results(options, tasks)
    results.llama_cpp_features = llama_cpp.native_features(tasks[0].path)
    results.file_bytes |= {task.file.name: task.path.stat().st_size for task in tasks}
    measure(tasks, ours, [llama_cpp, *others], options.rounds, results, lambda: results.save(options.results))
    return results


def main() -> None:
    options = parse_arguments()
    try:
        results = Results.load(options.results) if options.report else compare(options)
        print(report(results))
        if drawing := chart(results):
            options.chart.parent.mkdir(parents=True, exist_ok=True)
            options.chart.write_text(drawing)
            note(f"The chart is in {options.chart}, and every measurement in {options.results}")
    except (CompareError, OSError) as error:
        sys.exit(f"compare: error: {error}")
    except KeyboardInterrupt:
        note("Interrupted: --report shows what was measured, and --resume goes on")
        sys.exit(130)


if __name__ == "__main__":
    main()
