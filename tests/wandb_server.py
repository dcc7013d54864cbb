"""As much of W&B's server as its real client needs to log runs and save views, on loopback."""

import gzip
import json
import re
import threading
from collections import defaultdict
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class WandbServer(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        # Every request's body, and what the requests have stored.
        self.received = []
        self.runs, self.views, self.history = {}, {}, defaultdict(list)
        self.exit_codes, self.artifacts = {}, []
        # From a request's path and body to an HTTP status, or to None to serve it.
        self.refuse = lambda request: None
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def handle_error(self, request, client_address):
        """A client that gives up closes its connection."""

    def steps(self):
        return {run: [row["env_steps"] for row in rows] for run, rows in self.history.items()}

    def stream(self, run, request):
        if chunk := request.get("files", {}).get("wandb-history.jsonl"):
            self.history[run][chunk["offset"] :] = map(json.loads, chunk["content"])
        if request.get("complete"):
            self.exit_codes[run] = request["exitcode"]
        return {"exitcode": None, "limits": {}}

    def graphql(self, operation, given):
        project = {"id": "project", "name": "rairl", "entity": {"id": "me", "name": "me"}}
        upload = {"uploadUrl": f"{self.url}/upload", "uploadHeaders": []}
        match operation:
            case "Viewer" | "GetViewer" | "GetDefaultEntity":
                return {"viewer": {"id": "me", "entity": "me", "username": "me"}}
            case "UpsertBucket":
                name = given.get("name") or given["id"]
                self.runs.setdefault(name, {}).update({k: v for k, v in given.items() if v})
                return {"upsertBucket": {"bucket": {"id": name, "name": name, "project": project}}}
            case "RunResumeStatus":
                return {"model": project | {"bucket": self._stored(given["name"])}}
            case "CreateRunFiles":
                files = [upload | {"name": name} for name in given["files"]]
                return {"createRunFiles": upload | {"runID": given["run"], "files": files}}
            case "ArtifactType":
                return {"project": None}
            case "CreateArtifact":
                self.artifacts.append(given["input"]["artifactCollectionName"])
                artifact = {"id": "artifact", "state": "PENDING", "artifactSequence": {}}
                return {"createArtifact": {"artifact": artifact}}
            case "CreateArtifactManifest" | "UpdateArtifactManifest":
                manifest = {"artifactManifest": {"id": "manifest", "file": upload}}
                return {operation[0].lower() + operation[1:]: manifest}
            case "CreateArtifactFiles":
                edges = [{"node": upload | {"artifact": {"id": "artifact"}}}]
                edges *= len(given["input"]["artifactFiles"])
                return {"createArtifactFiles": {"files": {"edges": edges}}}
            case "View":
                named = [view for view in self.views.values() if view["name"] == given["viewName"]]
                return {"project": {"allViews": {"edges": [{"node": view} for view in named]}}}
            case "UpsertView2":
                # Only a request with an id replaces a view.
                view = given | {"id": given.get("id") or f"view{len(self.views)}"}
                self.views[view["id"]] = view
                return {"upsertView": {"view": view}}
        return {}

    def _stored(self, name):
        if name not in self.runs:
            return None
        rows = [json.dumps(row) for row in self.history[name]]
        return {
            "id": name,
            "name": name,
            "config": "{}",
            "wandbConfig": '{"t": 1}',
            "summaryMetrics": rows[-1] if rows else "{}",
            "historyLineCount": len(rows),
            "historyTail": json.dumps(rows[-1:]),
            "eventsLineCount": 0,
            "eventsTail": "[]",
            "logLineCount": 0,
        }


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.headers.get("Content-Encoding") == "gzip":
            body = gzip.decompress(body)
        text = body.decode(errors="replace")
        self.server.received.append(text)
        status, answer = self.server.refuse(f"{self.path} {text}"), {}
        if status:
            answer = {"errors": [{"message": self.responses[status][0]}]}
        elif self.path == "/graphql":
            request = json.loads(body)
            operation = re.search(r"(?:query|mutation) (\w+)", request["query"])[1]
            answer = {"data": self.server.graphql(operation, request.get("variables"))}
        elif self.path.endswith("/file_stream"):
            answer = self.server.stream(self.path.split("/")[-2], json.loads(body))
        self.send_response(status or 200)
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())

    do_PUT = do_POST

    def log_message(self, *_):
        pass
