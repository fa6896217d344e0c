"""A web server on loopback."""

import contextlib
import http.server
import threading


@contextlib.contextmanager
def served(handler):
    """Gives its address, with a slash at the end."""
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/"
        finally:
            server.shutdown()
