"""A package index with one wheel, which it may serve wrongly."""

import contextlib
import hashlib
import http.server
import json

from tests.support.serving import served


@contextlib.contextmanager
def serving(wheel, spoil):
    """Gives its URL. `spoil` turns the wheel's bytes into what is sent."""
    content = wheel.read_bytes()
    listed = {"filename": wheel.name, "url": f"/{wheel.name}", "upload-time": "2021-05-05T14:18:17Z"}
    listed |= {"hashes": {"sha256": hashlib.sha256(content).hexdigest()}, "size": len(content)}
    page = json.dumps({"meta": {"api-version": "1.1"}, "name": "six", "versions": [], "files": [listed]}).encode()

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            is_wheel = self.path.endswith(".whl")
            self.send_response(200)
            self.send_header("Content-Type", "application/zip" if is_wheel else "application/vnd.pypi.simple.v1+json")
            self.send_header("Content-Length", str(len(content if is_wheel else page)))
            self.end_headers()
            self.wfile.write(spoil(content) if is_wheel else page)

        def log_message(self, *_):
            pass

    with served(Handler) as address:
        yield f"{address}simple"
