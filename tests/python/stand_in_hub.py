"""A Hub on loopback that huggingface_hub accepts as the real one, with faults on request."""

import hashlib
import json
import re
import ssl
import threading
from collections import defaultdict
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, quote, unquote, urlsplit

PAGE_SIZE = 3
LOGIN_PAGE = b"\n<!DOCTYPE html><title>Please log in</title>"


@dataclass
class Request:
    server: str  # "hub" or "storage"
    method: str
    path: str
    token: str | None
    start: int


def is_large(name):
    return name.endswith((".safetensors", ".gguf", ".bin"))


def etag(name, data):
    if is_large(name):
        return hashlib.sha256(data).hexdigest()
    return hashlib.sha1(b"blob %d\0" % len(data) + data).hexdigest()


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *arguments):
        pass

    def do_GET(self):
        self.hub = hub = self.server.hub
        url = urlsplit(self.path)
        self.route, self.query = unquote(url.path), parse_qs(url.query)
        self.start = int(re.search(r"\d+", self.headers.get("Range", "0"))[0])
        self.token = self.headers.get("Authorization")
        request = Request(self.server.role, self.command, self.route, self.token, self.start)
        hub.requests.append(request)
        if answer := hub.intercept(request):
            return self.reply(*answer)
        if self.server.role == "storage":
            return self.send_file(*hub.blobs[self.route[1:]])
        if hub.refusals:
            return self.reply(*hub.refusals.pop(0))
        for old, new in hub.renamed.items():
            if old in self.route:
                return self.reply(307, {"Location": self.path.replace(old, new)})
        api = re.fullmatch(r"/api/models/([^/]+/[^/]+)(?:/(revision|tree)/(.+))?()", self.route)
        file = re.fullmatch(r"/([^/]+/[^/]+)/(resolve)/([^/]+)/(.+)", self.route)
        return self.serve(*(api or file).groups())

    def do_HEAD(self):
        self.do_GET()

    def serve(self, repository, action, revision, name):
        hub = self.hub
        allowed = self.token == "Bearer secret"
        if repository not in hub.branches or (repository in hub.private and not allowed):
            return self.reply(404 if self.token else 401, {"X-Error-Code": "RepoNotFound"})
        commit = hub.branches[repository].get(revision or "main", revision)
        if commit not in hub.commits:
            return self.reply(404, {"X-Error-Code": "RevisionNotFound"})
        files = hub.commits[commit]
        if action == "tree":
            return self.send_tree(files)
        if action != "resolve":
            info = {"id": repository, "sha": commit, "siblings": [{"rfilename": name} for name in files]}
            return self.reply(200, {}, json.dumps(info).encode())
        if repository in hub.gated and not allowed:
            return self.reply(401, {"X-Error-Code": "GatedRepo"})
        if name not in files:
            return self.reply(404, {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": commit})
        return self.resolve(commit, name, files[name])

    def resolve(self, commit, name, data):
        tag = self.hub.etags.get(name, etag(name, data))
        if not is_large(name):
            return self.send_file(name, data, {"ETag": f'W/"{tag}"', "X-Repo-Commit": commit})
        self.hub.blobs[tag] = name, data
        linked = {"X-Linked-Etag": f'"{tag}"', "X-Linked-Size": len(data), "X-Repo-Commit": commit}
        return self.reply(302, linked | {"Location": f"{self.hub.storage}/{quote(tag)}"}, b"Found")

    def send_tree(self, files):
        if not self.hub.has_tree:
            return self.reply(404)
        entries = [{"type": "directory", "oid": "0" * 40, "size": 0, "path": "folder"}]
        for name, data in files.items():
            lfs = {"oid": etag(name, data), "size": len(data), "pointerSize": 130}
            entry = {"type": "file", "oid": etag("", data), "size": len(data), "path": name}
            entries.append(entry | {"lfs": lfs} if is_large(name) else entry)
        first = int(self.query.get("cursor", [0])[0])
        end = first + PAGE_SIZE
        link = {"Link": self.hub.link.format(f"{self.route}?cursor={end}")} if end < len(entries) else {}
        return self.reply(200, link, json.dumps(entries[first:end]).encode())

    def send_file(self, name, data, headers=None):
        faults = self.hub.faults[name]
        fault = faults.pop(0) if faults and self.command == "GET" else None
        status, headers = 200, headers or {}
        if self.start and fault != "no ranges":
            status = 206
            headers["Content-Range"] = f"bytes {self.start}-{len(data) - 1}/{len(data)}"
            data = data[self.start :]
        data = {"damaged": bytes(len(data)), "too long": data + b"more"}.get(fault, data)
        if fault == "too long":
            headers["Content-Length"] = None
        if fault not in ("broken", "paused"):
            return self.reply(status, headers, data)
        half = len(data) // 2
        self.reply(status, headers | {"Content-Length": len(data)}, data[:half])
        if fault == "paused":
            self.hub.go_on.wait(60)
            self.wfile.write(data[half:])

    def reply(self, status, headers=None, body=b""):
        self.send_response(status)
        for name, value in ({"Content-Length": len(body)} | (headers or {})).items():
            if value is not None:
                self.send_header(name, str(value))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)


class Server(ThreadingHTTPServer):
    def __init__(self, hub, role, certificate=None):
        super().__init__(("127.0.0.1", 0), Handler)
        self.hub, self.role = hub, role
        self.url = f"{'https' if certificate else 'http'}://127.0.0.1:{self.server_port}"
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate)
            self.socket = context.wrap_socket(self.socket, server_side=True)
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def handle_error(self, request, client_address):
        """Clients hang up on purpose."""


class Hub:
    """Large files come from a second server, as they do from the real Hub's storage."""

    def __init__(self):
        self.branches = defaultdict(dict)
        self.commits, self.blobs = {}, {}
        self.requests = []
        self.private, self.gated = set(), set()  # These need the token "secret".
        self.renamed, self.etags = {}, {}
        self.has_tree = True
        self.refusals = []  # (status, headers, body) for the next requests.
        self.intercept = lambda request: None  # May answer any Request with (status, headers, body).
        self.faults = defaultdict(list)  # By file name, one for each of its next downloads.
        self.go_on = threading.Event()  # Ends a "paused" download.
        self.servers = [Server(self, "hub"), Server(self, "storage")]
        self.url, self.storage = (server.url for server in self.servers)
        self.link = "<" + self.url + '{}>; rel="next"'  # To the next page of a listing.

    def encrypted(self, role, certificate):
        """Starts one more server, with TLS, and returns its address."""
        self.servers.append(Server(self, role, certificate))
        return self.servers[-1].url

    def publish(self, repository, files, branch="main"):
        commit = hashlib.sha1(str(len(self.commits)).encode()).hexdigest()
        self.commits[commit] = files
        self.branches[repository][branch] = commit
        return commit

    def large_downloads(self):
        """The first byte that each request for a large file's content asked for."""
        return [request.start for request in self.requests if request.server == "storage"]

    def close(self):
        self.go_on.set()
        for server in self.servers:
            server.shutdown()
            server.server_close()
