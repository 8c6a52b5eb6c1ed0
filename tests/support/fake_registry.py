"""The part of Schema Registry's HTTP API that Confluent's serialisers use, on loopback."""

import json
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit


class FakeRegistry(ThreadingHTTPServer):
    """`fault`, given a path, may return a status and a body to answer with instead."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        self.fault = lambda path: None
        self.requests = []
        self._schemas = []

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def answer(self, path, body):
        match [unquote(part) for part in path.strip("/").split("/")]:
            case ["schemas", "types"]:
                return ["AVRO", "JSON", "PROTOBUF"]
            case ["subjects", subject, "versions"] if body:
                return self._find(subject=subject, schema=body["schema"]) or self._add(
                    subject, body
                )
            case ["subjects", subject] if body:
                return self._find(subject=subject, schema=body["schema"])
            case ["subjects", subject, "versions", version]:
                return self._find(subject=subject, version=int(version))
            case ["schemas", "ids", number]:
                return self._find(id=int(number))
            case ["schemas", "guids", guid]:
                return self._find(guid=guid)
        return None

    def _find(self, **wanted):
        return next((each for each in self._schemas if wanted.items() <= each.items()), None)

    def _add(self, subject, body):
        version = 1 + sum(each["subject"] == subject for each in self._schemas)
        names = {"id": len(self._schemas) + 1, "guid": str(uuid.uuid4())}
        self._schemas.append({**body, **names, "subject": subject, "version": version})
        return self._schemas[-1]


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        path = urlsplit(self.path).path
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.requests.append(path)
        if not (reply := self.server.fault(path)):
            found = self.server.answer(path, json.loads(body or "null"))
            missing = {"error_code": 40403, "message": "Schema not found"}
            reply = 200 if found else 404, json.dumps(found or missing).encode()
        self.send_response(reply[0])
        self.send_header("Content-Length", str(len(reply[1])))
        self.end_headers()
        self.wfile.write(reply[1])

    do_POST = do_GET

    def log_message(self, *_):
        pass
