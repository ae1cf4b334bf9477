"""A loopback server that stands in for the Hub, figshare and GitHub, and can be told to misbehave."""

import base64
import hashlib
import json
import re
import select
import socket
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from socketserver import ThreadingTCPServer
from urllib.parse import quote, unquote, urlsplit

TREE_PAGE = 50


def content_of(file):
    return file.read_bytes() if isinstance(file, Path) else file


def tree_entry(name, file):
    content = content_of(file)
    entry = {"type": "file", "path": name, "size": len(content)}
    if not name.endswith((".parquet", ".jpg")):
        return entry | {"oid": hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()}
    sha256 = hashlib.sha256(content).hexdigest()
    return entry | {"oid": sha256[:40], "lfs": {"oid": sha256, "size": len(content), "pointerSize": 130}}


@dataclass
class Repo:
    private: bool = False
    gated: bool = False
    head: str = ""
    commits: dict = field(default_factory=dict)
    trees: dict = field(default_factory=dict)


class Server(ThreadingHTTPServer):
    """`faults` maps a part of a path to what its next requests get: a status, "cut", "stall", "flip", "hang up",
    "whole" (the Range header is ignored) or a whole answer as (status, body, headers). `log` has each request's path
    and Range, and `sent` counts files' bytes."""

    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.storage_url = f"http://localhost:{self.server_port}"
        self.released = threading.Event()
        self.reset()
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def reset(self):
        self.repos, self.files, self.faults, self.uploads, self.log, self.sent = {}, {}, {}, {}, [], 0

    def __exit__(self, *failure):
        self.released.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, request, address):
        """Clients hang up on purpose."""

    def environment(self, folder):
        """Keeps every request of the Hub's client here, and the user's own token out of it."""
        return {
            "HF_ENDPOINT": self.url,
            "HF_HOME": str(folder),
            "HF_HUB_CACHE": str(folder / "hub"),
            "HF_TOKEN": "hf_loopback",
            "HF_HUB_OFFLINE": "0",
            "HF_HUB_DISABLE_TELEMETRY": "1",
            "HF_HUB_DISABLE_XET": "1",
            "HF_UPDATE_DOWNLOAD_COUNTS": "0",
        }

    def commit(self, name, files):
        """Make `files`, a folder or a map of names to bytes or paths, the head of a repo."""
        if isinstance(files, Path):
            files = {file.relative_to(files).as_posix(): file for file in files.rglob("*") if file.is_file()}
        repo = self.repos.setdefault(name, Repo())
        tree = [tree_entry(*file) for file in sorted(files.items())]
        repo.head = hashlib.sha1(json.dumps([repo.head, tree]).encode()).hexdigest()
        repo.commits[repo.head], repo.trees[repo.head] = files, tree
        return repo.head

    def figshare_article(self, files):
        """Returns the article's address."""
        listed = []
        for number, (name, file) in enumerate(files.items()):
            content, self.files[f"/files/{number}"] = content_of(file), file
            md5, url = hashlib.md5(content).hexdigest(), f"{self.url}/files/{number}"
            sums = {"supplied_md5": "", "computed_md5": md5, "is_link_only": False}
            listed.append({"id": number, "name": name, "size": len(content), "download_url": url, **sums})
        self.files["/v2/articles/1"] = json.dumps({"id": 1, "files": listed}).encode()
        return f"{self.url}/v2/articles/1"

    def requests_for(self, part):
        return [wanted for path, wanted in self.log if part in path]


class SocksProxy(ThreadingTCPServer):
    """Speaks SOCKS5, and connects every client to `target` whatever it asks for."""

    daemon_threads = True

    def __init__(self, target):
        super().__init__(("127.0.0.1", 0), None)
        self.target, self.connections = target, 0
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def finish_request(self, client, address):
        for reply in (b"\5\0", b"\5\0\0\1" + bytes(6)):
            client.recv(512)
            client.sendall(reply)
        self.connections += 1
        with socket.create_connection(self.target.server_address) as host:
            other = {client: host, host: client}
            while block := (sender := select.select(other, [], [])[0][0]).recv(65536):
                other[sender].sendall(block)


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *arguments):
        pass

    def handle_request(self):
        server, url = self.server, urlsplit(self.path)
        path, self.query = unquote(url.path), url.query
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        server.log.append((path, self.headers.get("Range")))
        self.fault = next((queue.pop(0) for part, queue in server.faults.items() if part in path and queue), None)
        if self.fault == "hang up":
            return None
        if isinstance(self.fault, tuple):
            return self.reply(*self.fault)
        if isinstance(self.fault, int):
            return self.reply(self.fault, {}, {"Retry-After": "0"})
        if path in server.files:
            return self.send_file(server.files[path])
        for pattern, route in ROUTES.items():
            if match := re.fullmatch(pattern, url.path):
                arguments = list(map(unquote, match.groups()))
                if route.__name__.startswith("repo_"):
                    if (repo := server.repos.get(arguments[0])) is None:
                        return self.reply(401, {}, {"X-Error-Code": "RepoNotFound"})
                    arguments[1] = repo.head if arguments[1] == "main" else arguments[1]
                    if arguments[1] not in repo.commits:
                        return self.reply(404, {}, {"X-Error-Code": "RevisionNotFound"})
                    arguments.insert(0, repo)
                return route(self, *arguments)
        return self.reply(404, {})

    do_GET = do_HEAD = do_POST = do_PUT = handle_request

    def reply(self, status, content, headers=None):
        content = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        for name, value in {"Content-Length": len(content), **(headers or {})}.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(content[: len(content) // 2] if self.fault in ("cut", "stall") else content)
        if self.fault == "stall":
            self.server.released.wait()

    def send_file(self, file):
        content, status, headers = content_of(file), 200, {}
        if self.fault == "flip":
            content = bytearray(content)
            content[len(content) // 2] ^= 1
        if (wanted := re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", ""))) and self.fault != "whole":
            start, end = int(wanted[1]), int(wanted[2] or len(content) - 1)
            if start >= len(content):
                return self.reply(416, b"")
            headers = {"Content-Range": f"bytes {start}-{end}/{len(content)}"}
            content, status = content[start : end + 1], 206
        self.server.sent += len(content)
        return self.reply(status, bytes(content), headers)

    def repo_info(self, repo, name, commit):
        self.reply(200, {"id": name, "sha": commit, "private": repo.private})

    def repo_tree(self, repo, name, commit):
        start = int(cursor[1]) if (cursor := re.search(r"cursor=(\d+)", self.query)) else 0
        tree, following = repo.trees[commit], start + TREE_PAGE
        link = f'<{self.server.url}/api/datasets/{name}/tree/{commit}?cursor={following}>; rel="next"'
        self.reply(200, tree[start:following], {"Link": link} if following < len(tree) else {})

    def repo_file(self, repo, name, commit, path):
        if repo.gated:
            return self.reply(403, {}, {"X-Error-Code": "GatedRepo"})
        if path not in repo.commits[commit]:
            return self.reply(404, {}, {"X-Error-Code": "EntryNotFound"})
        self.server.files[f"/storage/{commit}/{path}"] = repo.commits[commit][path]
        entry = next(entry for entry in repo.trees[commit] if entry["path"] == path)
        headers = {
            "X-Repo-Commit": commit,
            "X-Linked-Etag": f'"{entry.get("lfs", entry)["oid"]}"',
            "X-Linked-Size": entry["size"],
            # The Hub, too, sends its clients on to a storage host.
            "Location": f"{self.server.storage_url}/storage/{commit}/{quote(path)}",
        }
        return self.reply(302, b"", headers)

    def create(self):
        asked = json.loads(self.body)
        name = f"{asked['organization']}/{asked['name']}"
        if name in self.server.repos:
            return self.reply(409, {"url": f"{self.server.url}/datasets/{name}"})
        self.server.commit(name, {".gitattributes": b""})
        self.server.repos[name].private = asked.get("visibility") == "private"
        return self.reply(200, {"url": f"{self.server.url}/datasets/{name}"})

    def validate_card(self):
        self.reply(200, {})

    def repo_preupload(self, repo, name, commit):
        paths = [file["path"] for file in json.loads(self.body)["files"]]
        modes = {path: "lfs" if path.endswith(".parquet") else "regular" for path in paths}
        files = [{"path": path, "uploadMode": mode, "shouldIgnore": False} for path, mode in modes.items()]
        self.reply(200, {"files": files})

    def plan_uploads(self):
        objects = json.loads(self.body)["objects"]
        actions = [{"upload": {"href": f"{self.server.url}/upload/{each['oid']}"}} for each in objects]
        self.reply(200, {"objects": [each | {"actions": todo} for each, todo in zip(objects, actions, strict=True)]})

    def upload(self, sha256):
        self.server.uploads[sha256] = self.body
        self.reply(200, {})

    def repo_commit(self, repo, name, commit):
        files = dict(repo.commits[commit])
        for line in map(json.loads, self.body.splitlines()):
            key, value = line["key"], line["value"]
            if key == "deletedFile":
                del files[value["path"]]
            elif key == "file":
                files[value["path"]] = base64.b64decode(value["content"])
            elif key == "lfsFile":
                files[value["path"]] = self.server.uploads[value["oid"]]
        head = self.server.commit(name, files)
        self.reply(200, {"commitOid": head, "commitUrl": f"{self.server.url}/datasets/{name}/commit/{head}"})


REPO = "([^/]+/[^/]+)"
ROUTES = {
    f"/api/datasets/{REPO}/revision/([^/]+)": Handler.repo_info,
    f"/api/datasets/{REPO}/tree/([^/]+)": Handler.repo_tree,
    f"/datasets/{REPO}/resolve/([^/]+)/(.+)": Handler.repo_file,
    "/api/repos/create": Handler.create,
    "/api/validate-yaml": Handler.validate_card,
    f"/api/datasets/{REPO}/preupload/([^/]+)": Handler.repo_preupload,
    r"/datasets/.+\.git/info/lfs/objects/batch": Handler.plan_uploads,
    "/upload/(.+)": Handler.upload,
    f"/api/datasets/{REPO}/commit/([^/]+)": Handler.repo_commit,
}
