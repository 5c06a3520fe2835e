"""Starts a server on loopback, and calls it."""

import contextlib
import http.client
import json
import os
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import IO, Any

HOST = "127.0.0.1"
PATIENCE_SECONDS = 600


@dataclass(frozen=True)
class Server:
    process: subprocess.Popen[bytes]
    port: int
    output: IO[bytes]

    @property
    def url(self) -> str:
        return f"http://{HOST}:{self.port}"

    def connect(self) -> socket.socket:
        return socket.create_connection((HOST, self.port), timeout=PATIENCE_SECONDS)

    def request(self, path: str, body: object = None, headers: dict[str, str] | None = None) -> tuple[int, bytes]:
        """A GET, or with a body a POST. Bytes go as they are, and anything else as JSON."""
        data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        with contextlib.closing(http.client.HTTPConnection(HOST, self.port, timeout=PATIENCE_SECONDS)) as connection:
            headers = {"Content-Type": "application/json"} | (headers or {})
            connection.request("GET" if data is None else "POST", path, data, headers)
            response = connection.getresponse()
            return response.status, response.read()

    def json(self, path: str, body: object = None) -> Any:
        status, answer = self.request(path, body)
        if status != 200:
            raise RuntimeError(f"{path} answered {status}: {answer[:500]!r}")
        return json.loads(answer)

    def begin(self, path: str, body: object) -> socket.socket:
        """Sends a request, and leaves the answer unread."""
        data = json.dumps(body).encode()
        connection = self.connect()
        connection.sendall(
            f"POST {path} HTTP/1.1\r\nHost: {HOST}\r\nContent-Length: {len(data)}\r\n\r\n".encode() + data
        )
        return connection

    def metric(self, name: str) -> float:
        lines = self.request("/metrics")[1].decode().splitlines()
        return next((float(line.split()[-1]) for line in lines if line.startswith(f"dunnock_{name} ")), 0)

    def log(self) -> str:
        """All that it has printed. The file's position is the server's own, so reading must not move it."""
        file = self.output.fileno()
        return os.pread(file, os.fstat(file).st_size, 0).decode(errors="replace")

    def healthy(self) -> bool:
        try:
            return self.request("/health")[0] == 200
        except (OSError, http.client.HTTPException):
            return False


@contextlib.contextmanager
def launch(command: Sequence[object]) -> Iterator[Server]:
    """Runs `command` with a free port in place of `{port}`, from when /health answers."""
    with socket.create_server((HOST, 0)) as probe:
        port = probe.getsockname()[1]
    words = [str(word).replace("{port}", str(port)) for word in command]
    with (
        tempfile.TemporaryFile() as log,
        subprocess.Popen(words, stdin=subprocess.DEVNULL, stdout=log, stderr=log) as process,
    ):
        try:
            server = Server(process, port, log)
            deadline = time.monotonic() + PATIENCE_SECONDS
            while not server.healthy():
                if process.poll() is not None or time.monotonic() > deadline:
                    log.seek(0)
                    raise RuntimeError(
                        f"`{' '.join(words)}` did not start: {log.read().decode(errors='replace')[-2000:]}"
                    )
                time.sleep(0.02)
            yield server
        finally:
            process.kill()
