"""A small stand-in for the Hugging Face Hub on 127.0.0.1, with what the real client needs to push and pull."""

import base64
import contextlib
import hashlib
import json
import re
import threading
import urllib.parse
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

TOKEN = "hf_" + "MadeUpForTests0" * 2 + "abcd"
LFS_SUFFIXES = (".zip", ".pkl", ".mp4")


class RefusalError(Exception):
    """Its arguments are the status, and the Hub's code and message for the error."""


@dataclass
class Repository:
    private: bool
    commits: dict = field(default_factory=dict)  # each commit's files, by its hash
    refs: dict = field(default_factory=dict)
    messages: list = field(default_factory=list)

    def commit(self, files, message=""):
        self.messages.append(message)
        sha = self.refs["main"] = hashlib.sha1(repr((len(self.commits), files)).encode()).hexdigest()
        self.commits[sha] = files
        return sha

    @property
    def files(self):
        return self.commits[self.refs["main"]]


class Hub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.repos, self.lfs = {}, {}
        self.requests = []  # the method, path and body of each
        self.failing = {}  # the status for any path that holds this text
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def stop(self):
        self.shutdown()
        self.server_close()

    def add(self, name, files, private=False):
        return self.repos.setdefault(name, Repository(private)).commit(files)

    def downloads(self):
        return {path.rpartition("/")[2] for method, path, _ in self.requests if method == "GET" and "/resolve/" in path}


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def answer(self):
        path = urllib.parse.urlsplit(self.path).path
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.requests.append((self.command, path, self.body))
        try:
            for text, status in self.server.failing.items():
                if text in path:
                    raise RefusalError(status, "", "Made to fail")
            for pattern, route in ROUTES.items():
                if match := re.fullmatch(pattern, f"{self.command} {path}"):
                    return route(self, *(part and urllib.parse.unquote(part) for part in match.groups()))
            raise RefusalError(404, "", "No such route")
        except RefusalError as refusal:
            status, code, message = refusal.args
            return self.send({"error": message}, status, {"X-Error-Code": code, "X-Error-Message": message})

    do_GET = do_HEAD = do_POST = do_PUT = answer  # noqa: N815

    def send(self, content, status=200, headers=None):
        data = content if isinstance(content, bytes) else json.dumps(content).encode()
        kind = "application/octet-stream" if isinstance(content, bytes) else "application/json"
        self.send_response(status)
        for name, value in {"Content-Length": len(data), "Content-Type": kind, **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        with contextlib.suppress(ConnectionError):
            self.wfile.write(b"" if self.command == "HEAD" else data)

    def is_logged_in(self):
        given = self.headers.get("Authorization")
        if given not in (None, f"Bearer {TOKEN}"):
            raise RefusalError(401, "", "Invalid credentials in Authorization header")
        return bool(given)

    def repository(self, name, writes=False):
        repo, is_logged_in = self.server.repos.get(name), self.is_logged_in()
        if repo is None or ((repo.private or writes) and not is_logged_in):
            raise RefusalError(404 if is_logged_in else 401, "RepoNotFound", "Repository not found")
        return repo

    def commit_of(self, repo, revision):
        if (sha := repo.refs.get(revision or "main", revision)) not in repo.commits:
            raise RefusalError(404, "RevisionNotFound", "Invalid rev id")
        return sha

    def info(self, name, revision):
        sha = self.commit_of(repo := self.repository(name), revision)
        siblings = [{"rfilename": file} for file in repo.commits[sha]]
        self.send({"id": name, "sha": sha, "private": repo.private, "siblings": siblings})

    def resolve(self, name, revision, file):
        sha = self.commit_of(repo := self.repository(name), revision)
        if (content := repo.commits[sha].get(file)) is None:
            raise RefusalError(404, "EntryNotFound", "Entry not found")
        self.send(content, headers={"X-Repo-Commit": sha, "ETag": f'"{hashlib.sha256(content).hexdigest()}"'})

    def create(self):
        asked = json.loads(self.body)
        name = f"{asked['organization']}/{asked['name']}"
        if not self.is_logged_in() or name.startswith("others/"):
            raise RefusalError(403, "", "You don't have the rights to create a model under this namespace")
        if name in self.server.repos:
            raise RefusalError(409, "", "You already created this model repo")
        self.server.add(name, {".gitattributes": b""}, asked.get("private") or asked.get("visibility") == "private")
        self.send({"url": f"{self.server.url}/{name}"})

    def settings(self, name):
        asked = json.loads(self.body)
        self.repository(name, writes=True).private = bool(asked.get("private") or asked.get("visibility") == "private")
        self.send({})

    def preupload(self, name):
        self.repository(name, writes=True)
        paths = [file["path"] for file in json.loads(self.body)["files"]]
        modes = ["lfs" if path.endswith(LFS_SUFFIXES) else "regular" for path in paths]
        pairs = zip(paths, modes, strict=True)
        self.send({"files": [{"path": path, "uploadMode": mode, "shouldIgnore": False} for path, mode in pairs]})

    def lfs_batch(self, name):
        self.repository(name, writes=True)
        objects = json.loads(self.body)["objects"]
        for each in objects:
            each["actions"] = {"upload": {"href": f"{self.server.url}/lfs/{each['oid']}"}}
        self.send({"transfer": "basic", "objects": objects})

    def lfs_upload(self, oid):
        if hashlib.sha256(self.body).hexdigest() != oid:
            raise RefusalError(400, "", "Wrong digest")
        self.server.lfs[oid] = self.body
        self.send({})

    def commit(self, name):
        repo = self.repository(name, writes=True)
        header, *operations = map(json.loads, self.body.splitlines())
        if header["value"].get("parentCommit") not in (None, repo.refs["main"]):
            raise RefusalError(412, "", "A commit has happened since")
        files = dict(repo.files)
        for kind, value in (operation.values() for operation in operations):
            if kind == "deletedFile":
                del files[value["path"]]
            else:
                is_lfs = kind == "lfsFile"
                files[value["path"]] = self.server.lfs[value["oid"]] if is_lfs else base64.b64decode(value["content"])
        sha = repo.commit(files, header["value"]["summary"])
        self.send({"commitUrl": f"{self.server.url}/{name}/commit/{sha}", "commitOid": sha})


REPO = "([^/]+/[^/]+)"
ROUTES = {
    f"GET /api/models/{REPO}(?:/revision/(.+))?": Handler.info,
    f"(?:GET|HEAD) /{REPO}/resolve/([^/]+)/(.+)": Handler.resolve,
    "POST /api/repos/create": Handler.create,
    f"PUT /api/models/{REPO}/settings": Handler.settings,
    "POST /api/validate-yaml": lambda handler: handler.send({}),
    f"POST /api/models/{REPO}/preupload/main": Handler.preupload,
    rf"POST /{REPO}\.git/info/lfs/objects/batch": Handler.lfs_batch,
    "PUT /lfs/(.+)": Handler.lfs_upload,
    f"POST /api/models/{REPO}/commit/main": Handler.commit,
}
