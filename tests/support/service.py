"""A scripted HTTP service that stands in for a user's endpoint."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Service:
    """`script` takes the request's JSON, and returns a body, or (status, body), or (status, body, headers)."""

    def __init__(self, script=lambda body: {"answer": f"Served: {body['input']}"}):
        self.script, self.bodies, self.headers = script, [], []
        service = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                service.bodies.append(body)
                service.headers.append(self.headers)
                reply = service.script(body)
                status, content, headers = (*reply, {})[:3] if isinstance(reply, tuple) else (200, reply, {})
                data = content if isinstance(content, str | bytes) else json.dumps(content)
                data = data if isinstance(data, bytes) else data.encode()
                kind = "text/plain" if isinstance(content, str) else "application/json"
                self.send_response(status)
                for name, value in {"Content-Type": kind, "Content-Length": len(data), **headers}.items():
                    self.send_header(name, str(value))
                self.end_headers()
                self.wfile.write(data)

            def log_message(self, *arguments):
                pass

        self._server = type("Server", (ThreadingHTTPServer,), {"request_queue_size": 128})(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}/ask"
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()

    def close(self):
        self._server.shutdown()
        self._server.server_close()
