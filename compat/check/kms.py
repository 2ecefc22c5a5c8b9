"""Encryption at rest, both ways: the reference and the target take turns on one store, behind a KMS v2 plugin."""

from __future__ import annotations

import contextlib
import functools
import os
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

import servers
from access_areas.world import provider, stored, write
from extensions_areas.kit import CORE, named
from takeover import client, outcomes, same, step, twin

RESOURCES = {"secrets": "kms:v2:plugin", "configmaps": "secretbox:v1:box", "serviceaccounts": "aesgcm:v1:gcm"}


def field(number: int, value: bytes) -> bytes:
    assert len(value) < 128
    return bytes([number << 3 | 2, len(value)]) + value


def fields(message: bytes) -> dict[int, bytes]:
    """Enough of protobuf for short fields of bytes."""
    return {message[0] >> 3: message[2:2 + message[1]], **fields(message[2 + message[1]:])} if message else {}


def answer(run: Callable[[bytes], bytes], request: bytes, _context: object) -> bytes:
    return run(request)


class Plugin:
    """Wraps with AES-GCM, and needs its annotation back to unwrap."""

    def __init__(self, socket: Path) -> None:
        self.keys, self.endpoint = [AESGCM.generate_key(256)], f"unix://{socket}"
        methods: dict[str, Callable[[bytes], bytes]] = {"Status": self.status, "Encrypt": self.wrap, "Decrypt": self.unwrap}
        handlers: dict[str, grpc.RpcMethodHandler[bytes, bytes]] = {
            name: grpc.unary_unary_rpc_method_handler(functools.partial(answer, run)) for name, run in methods.items()}
        self.server = grpc.server(ThreadPoolExecutor(2), [grpc.method_handlers_generic_handler("v2.KeyManagementService", handlers)])
        self.server.add_insecure_port(self.endpoint)
        self.server.start()

    def key_id(self) -> bytes:
        return b"key-%d" % (len(self.keys) - 1)

    def status(self, _: bytes) -> bytes:
        return field(1, b"v2") + field(2, b"ok") + field(3, self.key_id())

    def wrap(self, request: bytes) -> bytes:
        nonce = os.urandom(12)
        text = AESGCM(self.keys[-1]).encrypt(nonce, fields(request)[1], None)
        return field(1, text) + field(2, self.key_id()) + field(3, field(1, b"nonce.example.com") + field(2, nonce))

    def unwrap(self, request: bytes) -> bytes:
        asked = fields(request)
        return field(1, AESGCM(self.keys[int(asked[3][4:])]).decrypt(fields(asked[4])[2], asked[1], None))


def turn(api: servers.ApiServer, who: str, earlier: list[str], rewrites: bool) -> None:
    store, t = api.store, client(api, "default")
    assert store
    for resource, prefix in RESOURCES.items():
        with step(f"{who}: writes {resource} under {prefix}, and reads those of {earlier}"):
            t.make(f"{CORE}/{resource}", named(who, None, {"note": f"from {who}"}))
            value = stored(store, f"/registry/{resource}/default/{who}")
            same([True, False], [value.startswith(f"k8s:enc:{prefix}:".encode()), b"from " in value])
            for name in earlier:
                same(f"from {name}", t.get(f"{CORE}/{resource}/{name}")["metadata"]["annotations"]["note"])
    with step(f"{who}: an idle update {'rewrites' if rewrites else 'leaves'} the first secret"):
        secret = t.get(path := f"{CORE}/secrets/{(earlier or [who])[0]}")
        same(rewrites, t.must("PUT", path, secret)["metadata"] != secret["metadata"])


def main() -> None:
    with servers.scratch() as folder, contextlib.ExitStack() as stack:
        plugin, store = Plugin(folder / "kms.sock"), servers.Store("ref", folder)
        stack.callback(plugin.server.stop, 0)
        stack.enter_context(servers.running(store))
        providers = [{"kms": {"apiVersion": "v2", "name": "plugin", "endpoint": plugin.endpoint}},
                     provider("secretbox", "box"), provider("aesgcm", "gcm")]
        config = write(folder / "encryption.json", {
            "apiVersion": "apiserver.config.k8s.io/v1", "kind": "EncryptionConfiguration",
            "resources": [{"resources": [name], "providers": [each]} for name, each in zip(RESOURCES, providers)]})
        reference = servers.ApiServer("ref", folder, store, [f"--encryption-provider-config={config}"])
        ours, earlier = twin(reference, "pintle"), list[str]()
        turns = ((reference, "upstream", False), (ours, "pintle", False), (ours, "rotated", True), (reference, "back", False))
        for api, who, rotated in turns:
            plugin.keys += [AESGCM.generate_key(256)] * rotated
            with servers.running(api):
                turn(api, who, earlier, rotated)
            earlier.append(who)
    print(f"{outcomes.count(True)} passed, {outcomes.count(False)} failed")
    sys.exit(not all(outcomes))


if __name__ == "__main__":
    main()
