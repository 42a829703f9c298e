"""HTTP servers on loopback."""

import http.server
import threading
from contextlib import contextmanager, suppress

SILENCE = object()  # as an answer: hold the connection open and say nothing


@contextmanager
def serving(answer):
    """`answer(request)` gives the status, the body and any headers. Also serves as a proxy."""
    over = threading.Event()

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.server.requests.append(self.path)
            if (found := answer(self)) is SILENCE:
                over.wait(120)
                return
            status, body, headers = (*found, {})[:3]
            with suppress(OSError):
                self.send_response(status)
                for name, value in ({"Content-Length": len(body)} | headers).items():
                    self.send_header(name, str(value))
                self.end_headers()
                self.wfile.write(b"" if self.command == "HEAD" else body)

        do_HEAD = do_CONNECT = do_POST = do_GET

        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.url = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield server
        finally:
            over.set()
            server.shutdown()
