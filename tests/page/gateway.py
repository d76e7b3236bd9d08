"""A reverse proxy for a worker, which adds a path prefix and can refuse or hold requests."""

import select
import socket
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

PREFIX = "/cdc"


@dataclass
class Gateway:
    worker: str
    url: str = ""
    # A status to answer everything with, in the worker's place.
    refusal: int | None = None
    holds_posts: bool = False
    # The bodies of all POSTs, and of those whose client left while they were held.
    posted: list[str] = field(default_factory=list)
    withdrawn: list[str] = field(default_factory=list)

    def hold(self, client: socket.socket, body: str) -> bool:
        """Whether the client is still there when the request is let through."""
        self.posted.append(body)
        while self.holds_posts:
            if select.select([client], [], [], 0.02)[0]:
                self.withdrawn.append(body)
                return False
        return True


@contextmanager
def serving(handler: type[BaseHTTPRequestHandler]) -> Iterator[str]:
    """Gives the URL."""
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


@contextmanager
def gateway_to(worker: str) -> Iterator[Gateway]:
    gateway = Gateway(worker)

    class Handler(BaseHTTPRequestHandler):
        def forward(self) -> None:
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            if gateway.refusal or not self.path.startswith(PREFIX):
                self.send_response(gateway.refusal or 404)
                self.send_header("WWW-Authenticate", "Basic")
                return self.end_headers()
            if self.command == "POST" and not gateway.hold(self.connection, body.decode()):
                return
            # If the worker is gone, the client gets no answer either.
            with closing(HTTPConnection(gateway.worker)) as connection, suppress(OSError):
                path = self.path.removeprefix(PREFIX)
                connection.request(self.command, path, body, dict(self.headers))
                answer = connection.getresponse()
                self.send_response_only(answer.status)
                for name, value in answer.getheaders():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(answer.read())

        do_GET = do_POST = do_PUT = forward

        def log_message(self, format: str, *args: object) -> None:
            pass

    with serving(Handler) as url:
        gateway.url = f"{url}{PREFIX}/"
        yield gateway
