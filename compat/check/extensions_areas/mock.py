"""A small server for the API server to call: a webhook, an extension server, an issuer or a kubelet."""

from __future__ import annotations

import contextlib
import dataclasses
import http.server
import json
import socket
import ssl
import threading
from collections.abc import Callable, Sequence
from email.message import Message
from pathlib import Path
from typing import Any, Self

import servers
from extensions_areas.kit import CORE, Case, Json, b64, named

SERVICE_PORT = 9443


@dataclasses.dataclass
class Request:
    method: str
    target: str  # the path with its query
    headers: Message
    body: Any  # parsed, if it is JSON
    peer: str | None  # the common name of the client's certificate
    handler: http.server.BaseHTTPRequestHandler

    @property
    def path(self) -> str:
        return self.target.partition("?")[0]


@dataclasses.dataclass
class Reply:
    body: Any = ""
    code: int = 200
    headers: dict[str, str] = dataclasses.field(default_factory=dict)


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Mock

    def serve(self) -> None:
        body: Any = self.read_body().decode(errors="replace")
        with contextlib.suppress(ValueError):
            body = json.loads(body)
        certificate = self.connection.getpeercert() if isinstance(self.connection, ssl.SSLSocket) else None
        peer = dict(part[0] for part in certificate["subject"])["commonName"] if certificate else None
        request = Request(self.command, self.path, self.headers, body, peer, self)
        self.server.requests.append(request)
        if (reply := self.server.answer(request)) is None:
            self.close_connection = True
            return
        text = isinstance(reply.body, str)
        data = (reply.body if text else json.dumps(reply.body)).encode()
        self.send_response(reply.code)
        for name, value in {
            "Content-Type": "text/plain" if text else "application/json",
            "Content-Length": str(len(data)),
            **reply.headers,
        }.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else data)

    def read_body(self) -> bytes:
        if self.headers.get("Transfer-Encoding") != "chunked":
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        data = b""
        while size := int(self.rfile.readline(), 16):
            data += self.rfile.read(size + 2)[:-2]
        self.rfile.readline()
        return data

    def log_message(self, *_: Any) -> None:
        pass

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = do_HEAD = do_OPTIONS = do_CONNECT = serve


class Mock(http.server.ThreadingHTTPServer):
    """Serves while it is entered. `answer` returns None when it has dealt with the connection itself."""

    request_queue_size = 128
    block_on_close = False

    def __init__(
        self,
        answer: Callable[[Request], Reply | None],
        pki: servers.Pki | None,
        hosts: Sequence[str] = (),
        port: int = 0,
        client_ca: str = "",
        address: str = servers.HOST_IP,
    ) -> None:
        super().__init__((address, port), Handler)
        self.answer, self.port = answer, self.server_address[1]
        self.requests: list[Request] = []
        self.connections: list[socket.socket] = []
        self.url = f"{'https' if pki else 'http'}://{address}:{self.port}"
        self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER) if pki else None
        if pki and self.tls:
            self.ca_bundle = b64(Path(pki.ca).read_bytes())
            self.tls.load_cert_chain(*pki.issue("mock", hosts=hosts))
            if client_ca:
                self.tls.verify_mode = ssl.CERT_OPTIONAL
                self.tls.load_verify_locations(cadata=client_ca)

    def server_bind(self) -> None:
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self.socket.bind(self.server_address)  # without the base class's name look-up
        self.server_address = self.socket.getsockname()

    def finish_request(self, request: Any, client_address: Any) -> None:
        with (
            contextlib.suppress(OSError),
            self.tls.wrap_socket(request, server_side=True) if self.tls else request as connection,
        ):
            self.connections.append(connection)
            Handler(connection, client_address, self)

    def take(self) -> list[Request]:
        """The requests since the last call."""
        taken, self.requests = self.requests, []
        return taken

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()
        for connection in self.connections:
            with contextlib.suppress(OSError):
                socket.socket.shutdown(connection, socket.SHUT_RDWR)  # below TLS, which another thread may be using


def new_pki(t: Case) -> servers.Pki:
    return servers.Pki(t.cleanup.enter_context(servers.scratch()) / "mock")


def start(t: Case, answer: Callable[[Request], Reply | None], **options: Any) -> Mock:
    """An HTTPS mock, under an authority of its own, that lasts as long as the scenario."""
    return t.cleanup.enter_context(Mock(answer, new_pki(t), **options))


def endpoints(t: Case, service: str, port: int, port_name: str = "https", **target: Any) -> None:
    """Points a service at the loopback address, both as Endpoints and as an EndpointSlice."""
    ports = [{"name": port_name, "port": port, "protocol": "TCP"}]
    t.make(
        f"{CORE}/endpoints",
        named(service, subsets=[{"addresses": [{"ip": servers.HOST_IP, **target}], "ports": ports}]),
    )
    t.make(
        "/apis/discovery.k8s.io/v1/namespaces/{ns}/endpointslices",
        named(
            service,
            {"kubernetes.io/service-name": service},
            addressType="IPv4",
            ports=ports,
            endpoints=[{"addresses": [servers.HOST_IP], "conditions": {"ready": True}, **target}],
        ),
    )


def service(t: Case, name: str) -> Json:
    """Makes the one Service whose cluster IP can be reached, and returns a reference to it."""
    path = t.make(
        f"{CORE}/services",
        named(name, spec={"clusterIP": servers.HOST_IP, "ports": [{"name": "https", "port": SERVICE_PORT}]}),
    )
    t.cleanup.callback(t.quiet, "DELETE", path)
    return {"namespace": t.ns, "name": name, "port": SERVICE_PORT}
