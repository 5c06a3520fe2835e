"""The wheel and the archive of scripts/package, in Debian roots that have no compiler. scripts/check-dist runs this.

The reference is the ordinary build, which has another compiler and other builds of the libraries.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import time
import zipfile
from email import message_from_bytes
from pathlib import Path

import pytest
from conftest import ROOT, SMOLLM, Program, cmake
from stand_in_hub import Hub

DIST = ROOT / "build/dist"
KIT = ROOT / "build/manylinux-kit"
PROGRAM = "/opt/my dunnock/bin/dunnock"
QUESTION = ["Why is the sky blue?", "--seed", "7", "--max-tokens", "24", "--quantize", "q8_0", "--json"]
IN_PYTHON = """
import json, sys, dunnock
model = dunnock.load(sys.argv[1], quantize="q8_0")
try:
    model.generate("", temperature=-1)
except dunnock.InvalidArgumentError:
    print(json.dumps(model.generate("The capital of France is", seed=7, max_tokens=24)[0].tokens))
"""
LAYOUTS = {
    "debian": "etc/ssl/certs/ca-certificates.crt",
    "fedora": "etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
    "red hat": "etc/pki/tls/certs/ca-bundle.crt",
    "suse": "etc/ssl/ca-bundle.pem",
    "alpine": "etc/ssl/cert.pem",
}


def only(folder, pattern):
    [path] = folder.glob(pattern)
    return path


class Root:
    """A copy of one of build/roots, with the model at /model. Its programs see nothing of our environment."""

    def __init__(self, name, folder, model):
        self.path = folder / name
        subprocess.run(["cp", "--archive", ROOT / "build/roots" / name, self.path], check=True)
        shutil.copytree(model, self.path / "model")
        (self.path / "proc").mkdir(exist_ok=True)
        assert not [*self.path.glob("usr/bin/*cc"), *self.path.glob("usr/bin/*++")]
        assert not [*self.path.rglob("libcurl*"), *self.path.rglob("libutf8proc*"), *self.path.rglob("libsndfile*")]

    def command(self, *arguments, **variables):
        settings = [f"{name}={value}" for name, value in ({"HOME": "/root"} | variables).items()]
        enter = [shutil.which("unshare"), "--mount-proc", "--pid", "--fork", "--kill-child", f"--root={self.path}"]
        return ["-i", *settings, *enter, *arguments]

    def __call__(self, *arguments, status=0, **variables):
        return Program(Path("/usr/bin/env"))(*self.command(*arguments, **variables), status=status)


@pytest.fixture(scope="module")
def model(dunnock):
    return Path(dunnock("pull", SMOLLM).stdout.strip())


@pytest.fixture(scope="module")
def answer(dunnock, model):
    return json.loads(dunnock("run", model, *QUESTION).stdout)["candidates"]


@pytest.fixture(scope="module")
def tokens(dunnock, model):
    return dunnock.json("run", model, "The capital of France is", "--raw", *QUESTION[1:-1])["candidates"][0]["tokens"]


@pytest.fixture(scope="module")
def bare(model, tmp_path_factory):
    """The archive, with only the C and C++ runtimes and zlib."""
    root = Root("bare", tmp_path_factory.mktemp("archive"), model)
    root.prefix = (root.path / PROGRAM[1:]).parents[1]
    root.prefix.mkdir(parents=True)
    start = time.monotonic()
    subprocess.run(["tar", "-xf", only(DIST, "*.tar.gz"), "--strip-components=1", "-C", root.prefix], check=True)
    print(f"\nThe archive unpacked in {time.monotonic() - start:.1f} s")
    return root


@pytest.fixture(scope="module")
def python(model, tmp_path_factory):
    """The wheel, in the environment /venv of Debian's Python."""
    root = Root("python", tmp_path_factory.mktemp("wheel"), model)
    wanted = ["--python-version=3.11", "--only-binary=:all:", "--dest", root.path / "wheels", only(DIST, "*.whl")]
    subprocess.run([sys.executable, "-m", "pip", "download", "--quiet", *wanted], check=True)
    root("/usr/bin/python3", "-m", "venv", "/venv")
    start = time.monotonic()
    root("/venv/bin/pip", "install", "--no-index", "--find-links=/wheels", "dunnock")
    print(f"\nThe wheel and its dependencies installed in {time.monotonic() - start:.1f} s")
    return root


def test_the_archive_gives_the_same_bits(bare, answer):
    assert json.loads(bare(PROGRAM, "run", "/model", *QUESTION).stdout)["candidates"] == answer


def test_the_wheel_gives_the_same_bits(python, answer, tokens):
    assert json.loads(python("/venv/bin/dunnock", "run", "/model", *QUESTION).stdout)["candidates"] == answer
    assert json.loads(python("/venv/bin/python", "-c", IN_PYTHON, "/model").stdout) == tokens


@pytest.mark.parametrize("way", ["pkg-config", "cmake"])
def test_a_c_program_links_to_the_archive(bare, model, tmp_path, way):
    subprocess.run(["tar", "-xf", only(DIST, "*.tar.gz"), "--strip-components=1", "-C", tmp_path], check=True)
    example = tmp_path / "build/stream_and_score"
    if way == "cmake":
        cmake("-S", ROOT / "examples/c", "-B", example.parent, f"-DCMAKE_PREFIX_PATH={tmp_path}")
        cmake("--build", example.parent)
    else:
        example.parent.mkdir()
        flags = subprocess.check_output(["pkg-config", "--cflags", "--libs", tmp_path / "lib/pkgconfig/dunnock.pc"])
        subprocess.run(["cc", ROOT / "examples/c/stream_and_score.c", "-o", example, *flags.split()], check=True)
    shutil.copy(example, bare.path / "example")
    said = bare("/example", "/model", LD_LIBRARY_PATH="/opt/my dunnock/lib").stdout
    assert "Paris" in said
    assert said == Program(example)(model, env={"LD_LIBRARY_PATH": tmp_path / "lib"}).stdout


def test_both_run_on_the_oldest_glibc_and_cpp_runtime(bare, python, model, answer, tokens):
    glibc = only(KIT, "tools/*/sysroot/lib64")
    loader = Program(glibc / "ld-2.28.so")
    zlib = KIT / "libraries/lib"
    old = ["--inhibit-cache", "--library-path", f"{glibc}:{KIT / 'runtime/lib'}:{zlib}"]
    assert json.loads(loader(*old, bare.prefix / "bin/dunnock", "run", model, *QUESTION).stdout)["candidates"] == answer
    old += ["--inhibit-rpath", ""]  # The kit's Python would lead to a new C++ runtime.
    maps = "print(open('/proc/self/maps').read(), file=sys.stderr)"
    packages = {"PYTHONPATH": only(python.path, "venv/lib/*/site-packages")}
    done = loader(*old, KIT / "tools/bin/python3.11", "-c", IN_PYTHON + maps, model, env=packages)
    assert json.loads(done.stdout) == tokens
    assert set(re.findall(r"libstdc\+\+\S*|libc[-.]\S*", done.stderr)) == {"libstdc++.so.6.0.24", "libc-2.28.so"}


def test_the_wheel_runs_on_a_later_python(model, tokens, tmp_path):
    create = ["micromamba", "create", "--quiet", "--yes", "--override-channels", "--channel=conda-forge"]
    subprocess.run([*create, "--prefix", tmp_path / "new", "python>=3.14", "python-gil", "pip"], check=True)
    later = Program(tmp_path / "new/bin/python")
    later("-I", "-m", "pip", "install", "--no-compile", only(DIST, "*-cp311-abi3-manylinux_2_28_x86_64.whl"))
    assert json.loads(later("-I", "-c", IN_PYTHON, model).stdout) == tokens


def test_the_chat_knows_the_terminal(bare):
    controller, terminal = os.openpty()
    command = ["env", *bare.command(PROGRAM, "chat", "/model", TERM="xterm-256color")]
    with subprocess.Popen(command, stdin=terminal, stdout=terminal, stderr=terminal) as chat:
        os.close(terminal)
        screen = b""
        while b"> " not in screen:
            screen += os.read(controller, 4096)
        chat.kill()
    os.close(controller)
    assert b"dumb terminal" not in screen


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    pem = tmp_path_factory.mktemp("certificate") / "loopback.pem"
    request = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=hub -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*request.split(), "-keyout", pem, "-out", pem], check=True, capture_output=True)
    return pem


@pytest.fixture
def hub(certificate, request):
    """The variables that lead to an encrypted Hub, and to an empty cache."""
    hub = Hub()
    hub.publish("owner/model", {"model.gguf": b"GGUF"})
    hub.storage = hub.encrypted("storage", certificate)
    yield {"HF_ENDPOINT": hub.encrypted("hub", certificate), "HF_HOME": f"/caches/{request.node.name}"}
    hub.close()


@pytest.fixture
def trust(certificate):
    """`trust(path)` puts the Hub's certificate there for one test."""
    paths = []

    def put(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        paths.append(shutil.copy(certificate, path))

    yield put
    for path in paths:
        path.unlink()


@pytest.mark.parametrize("system", LAYOUTS)
def test_the_systems_certificates_are_found(bare, hub, trust, system):
    assert "cannot trust" in bare(PROGRAM, "pull", "owner/model", status=1, **hub).stderr
    trust(bare.path / LAYOUTS[system])
    bare(PROGRAM, "pull", "owner/model", **hub)


def test_ssl_cert_file_replaces_the_systems_certificates(bare, python, hub, trust):
    trust(bare.path / LAYOUTS["suse"])
    shutil.copy(python.path / LAYOUTS["debian"], bare.path / "others.pem")
    assert "cannot trust" in bare(PROGRAM, "pull", "owner/model", status=1, SSL_CERT_FILE="/others.pem", **hub).stderr
    trust(python.path / "mine.pem")
    python("/venv/bin/dunnock", "pull", "owner/model", SSL_CERT_FILE="/mine.pem", **hub)


def test_ssl_cert_dir_serves_alone(bare, hub, trust, certificate):
    name = subprocess.check_output(["openssl", "x509", "-hash", "-noout", "-in", certificate], text=True).strip()
    trust(bare.path / f"trusted/{name}.0")
    bare(PROGRAM, "pull", "owner/model", SSL_CERT_DIR="/trusted", **hub)


def test_python_finds_the_systems_certificates(python, hub, trust):
    load = ["/venv/bin/python", "-c", "import dunnock; dunnock.load('owner/model')"]
    assert "cannot trust" in python(*load, status=1, **hub).stderr
    debians = python.path / LAYOUTS["debian"]
    aside = debians.rename(debians.with_suffix(".aside"))
    trust(python.path / LAYOUTS["red hat"])
    error = python(*load, status=1, **hub).stderr
    aside.rename(debians)
    assert "BadFileError" in error  # It has arrived, and is no model.


def test_both_carry_the_licences(bare):
    in_archive = bare.prefix / "share/doc/dunnock/third-party"
    assert "Daniel Stenberg" in (in_archive / "libcurl/COPYING").read_text()
    assert "LESSER GENERAL PUBLIC" in (in_archive / "libsndfile/COPYING").read_text()
    assert "Niels Lohmann" in (in_archive / "nlohmann_json/LICENSE.MIT").read_text()
    with zipfile.ZipFile(only(DIST, "*.whl")) as wheel:
        [info] = [path for path in zipfile.Path(wheel).iterdir() if path.name.endswith(".dist-info")]
        listed = message_from_bytes((info / "METADATA").read_bytes()).get_all("License-File")
        assert all((info / "licenses" / name).read_bytes() for name in listed)
    texts = {str(path.relative_to(in_archive.parent)) for path in in_archive.rglob("*") if path.is_file()}
    assert set(listed) == texts | {"LICENSE", "third-party/nanobind/LICENSE"}


def test_no_library_looks_for_settings_in_the_build_folder(bare, python):
    for folder in (bare.prefix / "lib/dunnock", only(python.path, "venv/lib/*/site-packages/dunnock.libs")):
        assert b"/usr/ssl" in only(folder, "libcrypto-*").read_bytes()
        assert [file for file in folder.iterdir() if bytes(ROOT / "build") in file.read_bytes()] == []
