"""llama.cpp as a reference: its converter, and its programs.

DUNNOCK_LLAMA_CPP names a source tree to take the converter from, and DUNNOCK_LLAMA_CPP_BIN a folder of programs.
Without them, the source comes from the llama-cpp-python package and the programs from conda-forge.
"""

import json
import os
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from conftest import ROOT

from benchmarks.compare.llama_source import llama_source
from benchmarks.compare.process import CompareError

CACHE = ROOT / "build" / "peers"

# In a process of its own, since the converter needs its own version of the gguf package. It recognises pre-tokenizers
# by how they split a test text with real vocabularies, so it has to be told that of the tiny one.
CONVERT = """
import json, sys
source, commands = sys.argv[1:]
sys.path[:0] = [source, source + "/gguf-py"]
import convert_hf_to_gguf, conversion.base, conversion.bert, conversion.gemma
known = conversion.base.TextModel.get_vocab_base_pre
conversion.base.TextModel.get_vocab_base_pre = lambda self, words: known(self, words) if len(words) > 999 else "gpt-2"
conversion.gemma.Gemma4Model.set_vocab = conversion.base.TextModel._set_vocab_gpt2
conversion.bert.XLMRobertaModel.set_vocab = conversion.bert.BertModel.set_vocab
for command in json.loads(commands):
    sys.argv = ["convert", *command]
    sys.argv.append("--sentence-transformers-dense-modules")
    convert_hf_to_gguf.main()
"""


def run(*command):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, errors="replace", timeout=900)
    assert done.returncode == 0, done.stderr[-3000:]


def source():
    try:
        return os.environ.get("DUNNOCK_LLAMA_CPP") or llama_source(CACHE)
    except CompareError as error:
        pytest.skip(f"llama.cpp's source could not be downloaded, and DUNNOCK_LLAMA_CPP is not set: {error}")


def run_converter(commands):
    run(sys.executable, "-c", CONVERT, source(), json.dumps([list(map(str, command)) for command in commands]))


def convert(folders):
    """Writes FOLDER.gguf beside each folder."""
    run_converter([folder, "--outtype", "f32", "--outfile", f"{folder}.gguf"] for folder in folders)


def convert_with_towers(outputs, kind="f32"):
    """`outputs` maps each folder to the one that gets its GGUF and mmproj file. Returns the GGUFs."""
    run_converter(
        [folder, "--outtype", kind, "--outfile", output / f"{name}-{kind}.gguf", *flags]
        for folder, output in outputs.items()
        for name, flags in [("model", []), ("mmproj", ["--mmproj"])]
    )
    return [output / f"model-{kind}.gguf" for output in outputs.values()]


@cache
def install_programs():
    prefix = CACHE / "conda"
    if not (prefix / "bin" / "llama-perplexity").exists() and shutil.which("micromamba"):
        command = ["micromamba", "create", "-y", "-p", prefix, "-c", "conda-forge", "llama.cpp=*=cpu*"]
        subprocess.run(command, capture_output=True, timeout=900)
    return prefix / "bin"


def program(name):
    if folder := os.environ.get("DUNNOCK_LLAMA_CPP_BIN"):
        return Path(folder) / name
    if not (install_programs() / name).exists():
        pytest.skip(f"micromamba did not install {name}, and DUNNOCK_LLAMA_CPP_BIN is not set")
    return install_programs() / name


def quantize(source, output, kind):
    run(program("llama-quantize"), "--pure", source, output, kind, 1)


def logprobs(model, text):
    """Of an ASCII text's characters after the first `len(text) // 2 + 1`, which are what llama-perplexity scores."""
    file, saved, size = model.with_suffix(".txt"), model.with_suffix(".logits"), len(text)
    file.write_text(text * 3)
    # Batches of 16 keep a build with BLAS on llama.cpp's own kernels.
    flags = ["-c", size, "-b", size, "-ub", 16, "--chunks", 1, "-t", 1, "--no-warmup", "--save-all-logits", saved]
    run(program("llama-perplexity"), "-m", model, "-f", file, *flags)

    # The program may exit before it has printed its result, but this file is whole. After a header and the tokens, each
    # row has a step and an offset, and then the log-probabilities as 16-bit counts of steps.
    targets = np.fromfile(saved, np.int32, size, offset=20)[size // 2 + 1 :]
    rows = np.fromfile(saved, np.uint16, offset=20 + 4 * size).reshape(len(targets), -1)
    step, offset = rows[:, :4].copy().view(np.float32).T
    return offset + step * rows[np.arange(len(targets)), 4 + targets]
