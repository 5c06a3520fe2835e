"""Async calls and closing, on a tiny model. Callbacks hold a call at a known step, so nothing is timed."""

import asyncio
import os
import subprocess
import sys
import threading

import numpy as np
import pytest
from served_models import wait_until, write_babbler
from test_embedding_commands import EMBEDDER, RERANKER
from tiny_models import END_ID

import dunnock

SHORT = {"max_tokens": 12, "seed": 1, "ignore_stops": True}
LETTER = 64


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write_babbler(tmp_path_factory.mktemp("babbler") / "model")


@pytest.fixture
def model(folder):
    with dunnock.load(folder, threads=1, prefill_chunk=8) as model:
        yield model
    wait_until(lambda: not any(thread.name == "dunnock" for thread in threading.enumerate()))


class Gate:
    """A sampler or a progress callback that counts its calls, and holds the third until it is opened."""

    def __init__(self, token=LETTER):
        self.token, self.steps, self.reached, self.open = token, 0, threading.Event(), threading.Event()

    def __call__(self, *_):
        self.steps += 1
        if self.steps == 3:
            self.reached.set()
            assert self.open.wait(60)
        assert self.steps < 100, "it did not stop"
        return self.token

    async def start(self, work):
        task = asyncio.ensure_future(work)
        assert await asyncio.to_thread(self.reached.wait, 60)
        return task

    async def cancel(self, work):
        task = await self.start(work)
        for _ in range(3):  # As anyio does, again and again.
            task.cancel()
            await asyncio.sleep(0.001)
        assert not task.done(), "the task waits for the step that is running"
        self.open.set()
        with pytest.raises(asyncio.CancelledError):
            await task
        assert dunnock._core.running_calls() == 0


async def read(stream):
    return [piece async for piece in stream]


def started(model):
    session = model.session()
    session.prefill("Once")
    return session


def test_async_calls_give_the_bits_of_blocking_ones(model):
    async def main():
        prompts = [f"Hi {i}" for i in range(40)]
        replies = await asyncio.gather(*(model.achat(prompt, **SHORT) for prompt in prompts))
        assert replies == [model.chat(prompt, **SHORT) for prompt in prompts]
        assert await model.agenerate("Once", **SHORT) == model.generate("Once", **SHORT)
        assert await read(model.astream("Once", **SHORT)) == list(model.stream("Once", **SHORT))
        stream = model.astream_chat("Hi 0", **SHORT)
        assert "".join(map(str, await read(stream))) == replies[0].text
        assert stream.result == replies[0]
        assert await read(stream) == []

        session, twin = model.session(), started(model)
        await session.aprefill("Once")
        assert await session.ascore([" upon"]) == twin.score([" upon"])
        assert await session.adecode(**SHORT) == twin.decode(**SHORT)
        chat, twin = model.conversation(), model.conversation()
        assert await chat.asend("Hi", **SHORT) == twin.send("Hi", **SHORT)
        assert await read(chat.astream("More", **SHORT)) == list(twin.stream("More", **SHORT))
        assert chat.messages == twin.messages

        with pytest.raises(TypeError, match="did you mean"):
            await model.achat("Hi", max_token=1)
        with pytest.raises(ZeroDivisionError):
            await read(model.astream_chat("Hi", sampler=lambda *_: 1 // 0))

    asyncio.run(main())


@pytest.mark.parametrize("token", [LETTER, END_ID], ids=["text", "silent"])
def test_cancelling_stops_a_decode_within_one_step(model, token):
    session, chat = started(model), model.conversation(system="Be brief.")
    before = session.tokens, list(chat.messages)
    for call in (
        lambda **options: model.achat("Hi", **options),
        lambda **options: model.agenerate("Hi", **options),
        lambda **options: read(model.astream_chat("Hi", **options)),
        lambda **options: read(model.astream("Hi", **options)),
        lambda **options: chat.asend("Hi", **options),
        lambda **options: read(chat.astream("Hi", **options)),
        session.adecode,
        lambda **options: read(session.astream(**options)),
    ):
        gate = Gate(token)
        asyncio.run(gate.cancel(call(sampler=gate, ignore_stops=True)))
        assert gate.steps == 3
        assert (session.tokens, chat.messages) == before
    assert session.decode(**SHORT) == started(model).decode(**SHORT)
    session.close()
    chat.close()
    assert model.kv_bytes == 0


def test_cancelling_stops_a_prefill_or_score_within_one_chunk(model):
    session = started(model)
    for call in (
        lambda gate: session.aprefill([LETTER] * 2000, progress=gate),
        lambda gate: session.ascore([[LETTER] * 2000], progress=gate),
    ):
        gate = Gate()
        asyncio.run(gate.cancel(call(gate)))
        assert (gate.steps, session.position) == (3, 4)


def test_cancelling_stops_the_reading_of_a_chats_prompt(model):
    async def main():
        gate = Gate()
        task = asyncio.create_task(model.achat("a" * 100_000, sampler=gate))  # Left alone, it takes minutes.
        while not model.kv_bytes:
            await asyncio.sleep(0.001)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        assert (gate.steps, model.kv_bytes) == (0, 0)

    asyncio.run(main())


def test_a_call_that_is_cancelled_just_after_its_end_is_undone(model):
    async def main():
        session, chat = started(model), model.conversation()
        for work, has_ended in (
            (session.adecode(**SHORT), lambda: not session._lock._lock.locked() and session._native.position() > 4),
            (chat.asend("Hi", **SHORT), lambda: chat.messages),
        ):
            task = asyncio.create_task(work)
            await asyncio.sleep(0)
            wait_until(has_ended)  # This blocks the loop, so the task cannot hear of the end.
            task.cancel()
            with pytest.raises(asyncio.CancelledError):
                await task
        assert (session.position, chat.messages) == (4, [])

    asyncio.run(main())


def test_a_call_that_waits_for_another_is_cancelled_alone(model):
    async def main():
        chat, gate = model.conversation(), Gate()
        first = await gate.start(chat.asend("Hi", sampler=gate, max_tokens=6))
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(chat.asend("Me too"), 0.02)
        gate.open.set()
        assert (await first).finish_reason == "length"
        assert len(chat.messages) == 2

    asyncio.run(main())


def test_a_stream_runs_only_when_read_and_is_closed_when_left(model):
    async def main():
        session, gate = started(model), Gate()
        gate.open.set()
        for taken in range(1, 21):
            async for _ in session.astream(sampler=gate):
                break
            assert (gate.steps, session.position) == (taken, 4 + taken)
        async with session.astream(sampler=gate) as stream:
            await anext(stream)
            with pytest.raises(dunnock.BusyError):
                await session.adecode()
        assert (session.position, await read(stream)) == (25, [])

        gate = Gate()
        stream = session.astream(sampler=gate)
        reader = await gate.start(read(stream))
        with pytest.raises(dunnock.BusyError, match="another task"):
            await anext(stream)
        asyncio.get_running_loop().call_soon(gate.open.set)
        await stream.aclose()
        assert (len(await reader), gate.steps, session.position) == (2, 3, 25)

    asyncio.run(main())


def test_a_cancelled_stream_stays_cancelled_if_its_session_is_closed(model):
    async def main():
        session = started(model)
        stream = session.astream(**SHORT)
        await anext(stream)
        task = asyncio.ensure_future(anext(stream))
        await asyncio.sleep(0)
        # This blocks the loop until the piece is made, so the stream is still open when the task hears of it.
        wait_until(lambda: not any(thread.name == "dunnock" for thread in threading.enumerate()))
        task.cancel()
        session.close()
        with pytest.raises(asyncio.CancelledError):
            await task

    asyncio.run(main())


def test_open_streams_hold_no_thread(model):
    async def main():
        streams = [model.astream(f"Hi {i}", **SHORT) for i in range(50)]
        firsts = [await anext(stream) for stream in streams]
        wait_until(lambda: not any(thread.name == "dunnock" for thread in threading.enumerate()))
        rests = await asyncio.gather(*map(read, streams))
        for i, (first, rest) in enumerate(zip(firsts, rests, strict=True)):
            assert [first, *rest] == list(model.stream(f"Hi {i}", **SHORT))

    asyncio.run(main())


def test_a_child_that_is_forked_beside_idle_threads_runs_async_calls(folder):
    program = """if True:
        import asyncio, os, sys, dunnock
        model = dunnock.load(sys.argv[1], threads=1)
        def answer():
            return asyncio.run(asyncio.wait_for(model.achat("Hi", max_tokens=4, seed=1), 20))
        expected = answer()
        if os.fork() == 0:
            os._exit(answer() != expected)
        assert os.wait()[1] == 0
    """
    subprocess.run([sys.executable, "-c", program, folder], check=True, timeout=60)


def test_embedding_and_reranking():
    async def main():
        texts = ["A wren is a bird.", "Oslo is wet."]
        with (
            dunnock.load(EMBEDDER, threads=1, prefill_chunk=8) as embedder,
            dunnock.load(RERANKER, threads=1) as reranker,
        ):
            assert np.array_equal(await embedder.aembed(texts, dimensions=8), embedder.embed(texts, dimensions=8))
            assert await reranker.arerank("Birds?", texts) == reranker.rerank("Birds?", texts)
            gate = Gate()
            await gate.cancel(embedder.aembed(texts * 200, progress=gate))
            assert gate.steps == 3

    asyncio.run(main())


def test_a_program_ends_quietly_with_calls_in_progress(folder):
    program = """if True:
        import asyncio, sys, dunnock
        model = dunnock.load(sys.argv[1], threads=1)
        async def main():
            global task, stream
            task = asyncio.create_task(model.achat("Hi", ignore_stops=True))
            await anext(stream := model.astream_chat("Hi", ignore_stops=True))
        asyncio.run(main())
        assert task.cancelled()
    """
    done = subprocess.run([sys.executable, "-c", program, folder], capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stderr) == (0, "")


def test_closing_frees_memory_and_refuses_later_calls(model):
    with started(model) as session, model.conversation() as chat:
        reply, fork = chat.send("Hi", **SHORT), session.fork()
    assert fork.decode(**SHORT) == started(model).decode(**SHORT)
    fork.close()
    fork.close()
    assert (model.kv_bytes, session.closed, model.closed) == (0, True, False)
    assert chat.messages[-1]["content"] == reply.text
    for call in session.decode, session.fork, session.__enter__, chat.send, chat.fork:
        with pytest.raises(dunnock.ClosedError, match=r"the (session|conversation) is closed"):
            call()


@pytest.mark.skipif(not os.path.exists("/proc/self/task"), reason="needs /proc")
def test_closing_a_model_frees_it_though_its_sessions_remain(folder):
    def threads():
        return set(os.listdir("/proc/self/task"))

    before = threads()
    with dunnock.load(folder, threads=3) as model:
        session, chat = started(model), model.conversation()
        chat.send("Hi", **SHORT)
        assert threads() - before
    wait_until(lambda: not threads() - before)
    for call in session.decode, chat.send, model.session, lambda: model.tokenize("a"), lambda: model.chat("Hi"):
        with pytest.raises(dunnock.ClosedError, match="the model is closed"):
            call()


def test_closing_ends_calls_and_streams_with_an_error(model):
    async def main():
        streams = [model.stream("Hi", ignore_stops=True), model.stream_chat("Hi", ignore_stops=True)]
        for stream in streams:
            next(stream)
        gates = Gate(), Gate(), Gate()
        tasks = [
            await gates[0].start(model.achat("Hi", sampler=gates[0])),
            await gates[1].start(model.agenerate("Hi", sampler=gates[1])),
            await gates[2].start(model.session().aprefill([LETTER] * 2000, progress=gates[2])),
        ]
        model.close()
        for gate, task in zip(gates, tasks, strict=True):
            gate.open.set()
            with pytest.raises(dunnock.ClosedError):
                await task
            assert gate.steps == 3
        for stream in streams:
            with pytest.raises(dunnock.ClosedError):
                next(stream)

    asyncio.run(main())
