"""The Python package and its process: Ctrl-C, fork() and exit. Each test is a program of its own, so a hang shows."""

import contextlib
import os
import subprocess
import sys
import textwrap

import pytest
from stand_in_hub import Hub

PRELUDE = """
import os, signal, sys, threading, time
import dunnock

def load(threads):
    return dunnock.load(sys.argv[1], quantize="q8_0", threads=threads, prefill_chunk=8)

def raises(kind, call):
    try:
        call()
    except kind as error:
        return str(error)
    raise AssertionError(f"no {kind}")

def in_child(work):
    if os.fork() == 0:
        signal.alarm(400)
        work()
        sys.exit()  # With all the destructors.
    assert os.wait()[1] == 0
"""


@pytest.fixture
def run(smollm):
    def run(program):
        source = PRELUDE + textwrap.dedent(program) + "print('done')"
        done = subprocess.run([sys.executable, "-c", source, smollm], capture_output=True, text=True, timeout=900)
        assert (done.returncode, done.stdout, done.stderr) == (0, "done\n", "")

    return run


def test_ctrl_c_ends_each_call_and_leaves_the_session(run):
    # Left alone, each of these calls would take minutes.
    run("""
        signal.signal(signal.SIGINT, signal.default_int_handler)
        model = load(1)
        session, chat = model.session(), model.conversation()
        session.prefill("Once upon a time")
        before, expected = session.tokens, session.score([" there"])
        endless = {"ignore_stops": True, "temperature": 0}
        silent = {"logit_bias": {model.end_tokens[0]: 1000}, **endless}
        finished = []
        progress = lambda done, total: finished.append(done == total)
        for call in (
            lambda: session.prefill([100] * 8000, progress=progress),
            lambda: session.score([[100] * 8000], progress=progress),
            lambda: model.perplexity([100] * 8000, progress=progress),
            lambda: session.decode(**endless),
            lambda: session.decode(**silent),
            lambda: list(session.stream(**silent)),
            lambda: session.decode(sampler=lambda *_: time.sleep(3600)),
            lambda: chat.send("Hi", **endless),
        ):
            start = time.process_time()
            ctrl_c = threading.Timer(0.2, os.kill, [os.getpid(), signal.SIGINT])
            raises(KeyboardInterrupt, lambda: (ctrl_c.start(), call()))
            assert time.process_time() - start < 20 and not any(finished)
            assert session.tokens == before and chat.messages == []
        assert session.score([" there"]) == expected
    """)


def test_ctrl_c_does_not_wait_for_the_weights(run):
    run("""
        from dunnock._core import running_calls
        signal.signal(signal.SIGINT, signal.default_int_handler)

        def interrupt_once_it_has_begun():
            while not running_calls():
                time.sleep(0.001)
            os.kill(os.getpid(), signal.SIGINT)

        threading.Thread(target=interrupt_once_it_has_begun, daemon=True).start()
        raises(KeyboardInterrupt, lambda: load(1))
        assert running_calls() == 1, "the weights are still being read"
        assert load(1).generate("Once", max_tokens=1).text
    """)


def test_ctrl_c_ends_a_download_that_has_stalled(run, monkeypatch, tmp_path):
    with contextlib.closing(Hub()) as hub:
        hub.publish("owner/name", {"model.gguf": b"GGUF\3" + bytes(400_000)})  # A bad header would end it too.
        hub.faults["model.gguf"] = ["paused"]
        monkeypatch.setenv("HF_ENDPOINT", hub.url)
        monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path))
        monkeypatch.setenv("HF_HUB_DOWNLOAD_TIMEOUT", "3600")
        monkeypatch.delenv("HF_HUB_OFFLINE", raising=False)
        run("""
            import pathlib
            signal.signal(signal.SIGINT, signal.default_int_handler)

            def interrupt_once_it_has_begun():
                while not list(pathlib.Path(os.environ["HF_HUB_CACHE"]).rglob("*.incomplete")):
                    time.sleep(0.01)
                os.kill(os.getpid(), signal.SIGINT)

            threading.Thread(target=interrupt_once_it_has_begun, daemon=True).start()
            raises(KeyboardInterrupt, lambda: dunnock.load("owner/name"))
        """)
    assert not list(tmp_path.rglob("model.gguf"))


@pytest.mark.skipif(not os.path.exists("/proc/self/task"), reason="needs /proc")
def test_calls_and_open_streams_take_no_thread(run):
    run("""
        model = load(1)
        count = lambda: len(os.listdir("/proc/self/task"))
        before, seen = count(), []
        model.session().prefill([100] * 20, progress=lambda *_: seen.append(count()))
        streams = [model.stream("Once", ignore_stops=True), model.stream_chat("Hi", ignore_stops=True)]
        for stream in streams:
            next(stream)
        assert seen and max(*seen, count()) <= before
    """)


def test_a_forked_child_works_or_is_told_why_not(run):
    run("""
        import warnings
        warnings.simplefilter("ignore", DeprecationWarning)
        single, double = load(1), load(2)
        sessions = [single.session(), double.session()]
        for session in sessions:
            session.prefill("Once upon a time")
        expected = sessions[1].score([" there"])
        time.sleep(0.05)  # The idle worker goes to sleep.

        def after_a_quiet_fork():
            assert sessions[0].score([" there"]) == expected
            assert "threads=1" in raises(dunnock.ForkError, lambda: sessions[1].score([" there"]))
            raises(dunnock.ForkError, lambda: double.generate("Hi"))
            raises(dunnock.ForkError, lambda: single.generate("Hi", draft=double))
            assert double.detokenize(double.tokenize("Hi")) == "Hi"
            own = load(2).session()
            own.prefill("Once upon a time")
            assert own.score([" there"]) == expected

        in_child(after_a_quiet_fork)

        def after_a_fork_during_calls():
            for call in (lambda: next(stream), lambda: single.generate("Hi"), lambda: load(1), sessions[1].fork):
                assert "spawn" in raises(dunnock.ForkError, call)

        stream = sessions[0].stream(ignore_stops=True)
        next(stream)
        in_child(after_a_fork_during_calls)
        next(stream)
        assert sessions[1].score([" there"]) == expected
    """)


def test_a_fork_at_any_moment_of_short_calls_never_hangs(run):
    run("""
        import warnings
        warnings.simplefilter("ignore", DeprecationWarning)
        session, busy = load(1).session(), True

        def call_often():
            while busy:
                session.score([""])

        thread = threading.Thread(target=call_often)
        thread.start()
        for _ in range(30):
            time.sleep(0.002)
            if os.fork() == 0:
                signal.alarm(60)
                try:
                    session.score([""])
                except dunnock.ForkError:
                    pass
                os._exit(0)
            assert os.wait()[1] == 0
        busy = False
        thread.join()
    """)


def test_exit_is_quiet_with_an_open_stream_and_busy_daemons(run):
    run("""
        model = load(2)
        stream = model.stream("Once", ignore_stops=True)
        next(stream)
        started = threading.Barrier(6)

        class Anything(dunnock.Constraint, dunnock.ConstraintState):
            start = lambda self, tokenizer: self
            allowed = lambda self: time.sleep(0.01) or [100]
            complete = lambda self: False
            advance = lambda self, token: None

        def repeat(work):
            started.wait()
            while True:
                work()

        for work in (
            lambda: model.generate("Once", ignore_stops=True),
            lambda: model.generate([100] * 4000),
            lambda: model.generate("Once", constraint=Anything()),
            lambda: model.generate("Once", sampler=lambda *_: time.sleep(3600)),
            lambda: model.tokenize("Once upon a time " * 100),
        ):
            threading.Thread(target=repeat, args=[work], daemon=True).start()
        started.wait()
        time.sleep(0.2)
    """)
