"""As much of the Hub's HTTP API as the real client needs to push and to load, on loopback."""

import base64
import hashlib
import json
import re
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

import yaml

TOKEN = "hf_standin"


@dataclass
class Repository:
    private: bool
    commits: dict = field(default_factory=lambda: {"0" * 40: {}})
    is_gated: bool = False

    def get_commit(self, revision):
        sha = list(self.commits)[-1] if revision in (None, "main") else revision
        return sha, self.commits[sha]


class Hub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), HubHandler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.repositories, self.large_files, self.received, self.refuses_commits = {}, {}, [], False


class HubHandler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def respond(self, content, status=200, **headers):
        body = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **headers}.items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else body)

    def do_GET(self):
        hub, path = self.server, unquote(urlsplit(self.path).path)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        hub.received.append(body)
        if path.startswith("/upload/"):
            hub.large_files[path.removeprefix("/upload/")] = body
            return self.respond({})
        if self.headers.get("Authorization") != f"Bearer {TOKEN}":
            return self.respond({"error": "Invalid credentials"}, 401, X_Error_Code="RepoNotFound")
        if path == "/api/validate-yaml":
            return self.respond({"errors": [], "warnings": []})
        if path == "/api/repos/create":
            request = json.loads(body)
            kind, name = request.get("type") or "model", f"{request['organization']}/{request['name']}"
            status = 409 if (kind, name) in hub.repositories else 200
            hub.repositories.setdefault(
                (kind, name), Repository(bool(request.get("private")) or request.get("visibility") == "private")
            )
            return self.respond({"url": f"{hub.url}/{'datasets/' * (kind == 'dataset')}{name}"}, status)
        match = re.fullmatch(
            r"(?:/api)?(?:/(model|dataset)s)?/([\w-]+/[\w-]+)(?:\.git)?(?:/([\w-]+)/([^/]+)/?(.*))?", path
        )
        repository = match and hub.repositories.get((match[1] or "model", match[2]))
        if not repository:
            return self.respond({"error": "Repository not found"}, 404, X_Error_Code="RepoNotFound")
        return self.serve(repository, match[2], match[3] or "revision", match[4], match[5], body)

    do_POST = do_PUT = do_HEAD = do_GET

    def serve(self, repository, name, action, revision, path, body):
        hub = self.server
        if action == "info":  # Git LFS
            uploads = [
                blob | {"actions": {"upload": {"href": f"{hub.url}/upload/{blob['oid']}"}}}
                for blob in json.loads(body)["objects"]
            ]
            return self.respond({"objects": uploads})
        sha, files = repository.get_commit(revision)
        listing = [
            {"type": "file", "path": entry, "size": len(files[entry]), "oid": hashlib.sha1(files[entry]).hexdigest()}
            for entry in files
        ]
        directories = [
            {"type": "directory", "path": entry, "oid": sha}
            for entry in {entry.rpartition("/")[0] for entry in files} - {""}
        ]
        if action == "revision":
            card = yaml.safe_load(files["README.md"].split(b"---")[1]) if files else None
            siblings = [{"rfilename": entry} for entry in files]
            return self.respond(
                {"id": name, "sha": sha, "private": repository.private, "siblings": siblings, "cardData": card}
            )
        if action == "tree" and (not path or any(entry.startswith(f"{path}/") for entry in files)):
            depth = None if "recursive=true" in self.path.lower() else path.count("/") + bool(path)
            return self.respond(
                [
                    entry
                    for entry in listing + directories
                    if entry["path"].startswith(path) and depth in (None, entry["path"].count("/"))
                ]
            )
        if action == "paths-info":
            return self.respond(
                [
                    entry
                    for entry in listing + directories
                    if entry["path"] in re.findall(r"paths=([^&]+)", unquote(body.decode()))
                ]
            )
        if action == "preupload":
            modes = [
                (entry["path"], entry["path"].endswith((".safetensors", ".parquet")))
                for entry in json.loads(body)["files"]
            ]
            return self.respond(
                {
                    "files": [
                        {"path": entry, "uploadMode": "lfs" if large else "regular", "shouldIgnore": False}
                        for entry, large in modes
                    ]
                }
            )
        if action == "commit":
            return (
                self.respond({"error": "Storage quota exceeded"}, 403)
                if hub.refuses_commits
                else self.commit(repository, name, dict(files), body)
            )
        if action == "resolve" and repository.is_gated:
            return self.respond({"error": "Access is restricted"}, 403, X_Error_Code="GatedRepo")
        if action == "resolve" and path in files:
            headers = {"ETag": f'"{hashlib.sha1(files[path]).hexdigest()}"', "X_Repo_Commit": sha}
            if byte_range := re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", "")):
                return self.respond(files[path][int(byte_range[1]) : int(byte_range[2]) + 1], 206, **headers)
            return self.respond(files[path], **headers)
        return self.respond({"error": "Entry not found"}, 404, X_Error_Code="EntryNotFound", X_Repo_Commit=sha)

    def commit(self, repository, name, files, body):
        for line in map(json.loads, body.splitlines()):
            value = line["value"]
            if line["key"] == "deletedFile":
                del files[value["path"]]
            elif line["key"] != "header":
                files[value["path"]] = (
                    base64.b64decode(value["content"])
                    if line["key"] == "file"
                    else self.server.large_files[value["oid"]]
                )
        sha = hashlib.sha1(body + bytes([len(repository.commits)])).hexdigest()
        repository.commits[sha] = files
        return self.respond({"commitOid": sha, "commitUrl": f"{self.server.url}/{name}/commit/{sha}"})
