"""Generated certificate chains, against the reference: who logs in with one, and which webhook's server is believed.

Each chain is sound but for one or two changes to its leaf, its intermediates or its root. The certificates are encoded
here, since libraries refuse to write many that exist.
"""

from __future__ import annotations

import argparse
import base64
import contextlib
import http.client
import http.server
import ipaddress
import json
import random
import ssl
import sys
import threading
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, padding, rsa

import servers
import steps

Change = dict[str, Any]
NAMESPACE, HOST = "chains", "hook.chains.svc"


def der(tag: int, *parts: bytes) -> bytes:
    body = b"".join(parts)
    size = len(body).to_bytes((len(body).bit_length() + 7) // 8 or 1)
    return bytes([tag]) + (size if len(body) < 128 else bytes([0x80 + len(size)]) + size) + body


def sequence(*parts: bytes) -> bytes:
    return der(0x30, *parts)


def number(value: int, tag: int = 2) -> bytes:
    return der(tag, value.to_bytes(value.bit_length() // 8 + 1, signed=True))


def oid(text: str) -> bytes:
    first, second, *rest = map(int, text.split("."))
    return der(6, bytes((arc >> shift & 0x7f) | (0x80 if shift else 0) for arc in (40 * first + second, *rest)
                        for shift in range(max(arc.bit_length() - 1, 0) // 7 * 7, -1, -7)))


def general_name(text: str) -> bytes:
    form, _, value = text.partition(":")
    if form == "ip":
        network = ipaddress.ip_network(value)
        return der(0x87, network.network_address.packed, network.netmask.packed if "/" in value else b"")
    if form == "directory":
        return der(0xa4, sequence())
    return der({"email": 0x81, "dns": 0x82, "uri": 0x86}[form], value.encode())


def names(*texts: str) -> Change:
    return {"2.5.29.17": sequence(*map(general_name, texts))}


def constrains(tag: int, *texts: str) -> Change:
    return {"2.5.29.30": sequence(der(tag, *(sequence(general_name(text)) for text in texts)))}


def usages(*arcs: str) -> Change:
    return {"2.5.29.37": sequence(*map(oid, arcs))}


def policies(*arcs: str) -> Change:
    return {"2.5.29.32": sequence(*(sequence(oid(each)) for each in arcs))}


def maps(own: str, to: str) -> Change:
    return {"2.5.29.33": sequence(sequence(oid(own), oid(to)))}


def authority(*path_length: int) -> Change:
    return {"2.5.29.19": sequence(der(1, b"\xff"), *map(number, path_length))}


PERMITS, EXCLUDES, CRITICAL = 0xa0, 0xa1, {"critical": True}
SERVER, CLIENT, ANY_POLICY = "1.3.6.1.5.5.7.3.1", "1.3.6.1.5.5.7.3.2", "2.5.29.32.0"
REQUIRES_POLICY = {"2.5.29.36": sequence(number(0, 0x80))}
# A key that starts with a digit is an extension, which None takes away.
CHANGES: dict[str, Change] = {
    "sound": {},
    "version 1": {"version": 0},
    "expired": {"hours": (-2, -1)},
    "not yet valid": {"hours": (1, 2)},
    "negative serial": {"serial": -5},
    "serial 0": {"serial": 0},
    "forged": {"forged": True},
    **{f"signed with {name}": {"hash": name} for name in ("SHA1", "SHA384", "SHA512")},
    **{f"key {name}": {"key": name} for name in ("P384", "P521", "Ed25519", "RSA", "RSA-PSS")},
    "BMP name": {"text": (0x1e, "utf-16-be", "zoë")},
    "T61 name": {"text": (0x14, "latin-1", "zoë")},
    "universal name": {"text": (0x1c, "utf-32-be", "zoë")},
    "printable name with a star": {"text": (0x13, "ascii", "a*b")},
    "printable name with an at": {"text": (0x13, "ascii", "a@b")},
    "authority": authority(),
    "no authority": {"2.5.29.19": sequence()},
    "no basic constraints": {"2.5.29.19": None},
    "path length 0": authority(0),
    "path length 1": authority(1),
    "signs no certificates": {"2.5.29.15": der(3, b"\x07\x80")},
    "signs certificates": {"2.5.29.15": der(3, b"\x02\x84")},
    "for servers": usages(SERVER),
    "for clients": usages(CLIENT),
    "for both": usages(SERVER, CLIENT) | CRITICAL,
    "for anything": usages("2.5.29.37.0"),
    "for something else": usages("1.2.3.4"),
    "unknown extension": {"1.2.3.4": der(5)},
    "unknown critical extension": {"1.2.3.4": der(5)} | CRITICAL,
    "critical key identifier": {"2.5.29.14": der(4, b"1")} | CRITICAL,
    "damaged basic constraints": {"2.5.29.19": der(5)},
    "no names": {"2.5.29.17": None},
    "wildcard": names("dns:*.chains.svc"),
    "short wildcard": names("dns:*.svc"),
    "partial wildcard": names("dns:ho*.chains.svc"),
    "capitals": names("dns:HOOK.Chains.svc"),
    "final dot": names(f"dns:{HOST}."),
    "many names": names(f"dns:{HOST}", "dns:a_b.example", "ip:10.0.0.1", "email:a@a.example",
                        "uri:spiffe://a.example/b"),
    "critical directory name": names("directory:") | CRITICAL,
    "permits the domain": constrains(PERMITS, "dns:svc") | CRITICAL,
    "permits below the host": constrains(PERMITS, f"dns:.{HOST}"),
    "permits a suffix": constrains(PERMITS, "dns:ains.svc"),
    "excludes the domain": constrains(EXCLUDES, "dns:.chains.svc"),
    "excludes a sibling": constrains(EXCLUDES, "dns:other.chains.svc"),
    "permits a network": constrains(PERMITS, "ip:10.0.0.0/8", "email:a.example", "uri:.example"),
    "excludes a network": constrains(EXCLUDES, "ip:10.0.0.0/24"),
    "excludes a mailbox": constrains(EXCLUDES, "email:a@a.example"),
    "permits other URIs": constrains(PERMITS, "uri:b.example"),
    "constrains directories": constrains(PERMITS, "directory:") | CRITICAL,
    "any policy": policies(ANY_POLICY) | CRITICAL,
    "a policy": policies("1.2.3"),
    "another policy": policies("1.2.4"),
    "requires any policy": policies(ANY_POLICY) | REQUIRES_POLICY | CRITICAL,
    "requires a policy": policies("1.2.3") | REQUIRES_POLICY,
    "requires a mapped policy": policies("1.2.3") | maps("1.2.3", "1.2.4") | REQUIRES_POLICY,
    "requires a named policy": policies(ANY_POLICY) | REQUIRES_POLICY | {"2.5.29.54": number(0)},
    "maps to any policy": maps("1.2.3", ANY_POLICY),
}
# Changes to a leaf and to its issuer that bear on each other.
PAIRS = [(leaf, issuer) for leaves, issuers in [
    (("many names", "wildcard"), ("permits", "excludes")),
    (("any policy", "a policy", "another policy"), ("requires",)),
    (("signed with SHA384", "signed with SHA512"), ("key",)),
] for leaf in leaves for issuer in CHANGES if issuer.startswith(issuers)]
RSA_KEYS = [rsa.generate_private_key(65537, 2048) for _ in range(4)]


@dataclass
class Issued:
    name: bytes
    key: Any
    uses_pss: bool
    pem: bytes = b""

    def algorithm(self, digest: str) -> tuple[bytes, tuple[Any, ...]]:
        """How a certificate names its signature, and the arguments that make that."""
        function, index = getattr(hashes, digest)(), ["SHA1", "SHA256", "SHA384", "SHA512"].index(digest)
        if isinstance(self.key, ed25519.Ed25519PrivateKey):
            return sequence(oid("1.3.101.112")), ()
        if isinstance(self.key, ec.EllipticCurvePrivateKey):
            return sequence(oid("1.2.840.10045.4." + ["1", "3.2", "3.3", "3.4"][index])), (ec.ECDSA(function),)
        if self.uses_pss and index:
            named = sequence(oid(f"2.16.840.1.101.3.4.2.{index}"), der(5))
            parameters = sequence(der(0xa0, named), der(0xa1, sequence(oid("1.2.840.113549.1.1.8"), named)),
                                  der(0xa2, number(function.digest_size)))
            return (sequence(oid("1.2.840.113549.1.1.10"), parameters),
                    (padding.PSS(padding.MGF1(function), function.digest_size), function))
        return sequence(oid(f"1.2.840.113549.1.1.{[5, 11, 12, 13][index]}"), der(5)), (padding.PKCS1v15(), function)


def issue(label: str, depth: int, issuer: Issued | None, usual: Change, change: Change) -> Issued:
    wanted = usual | change
    tag, encoding, text = wanted.get("text", (0x0c, "utf-8", "someone"))
    name = sequence(*(der(0x31, sequence(oid(attribute), der(tag, f"{text} {label}".encode(encoding))))
                      for attribute in ("2.5.4.10", "2.5.4.3")))
    kind = wanted.get("key", "P256")
    key = (RSA_KEYS[depth] if kind.startswith("RSA") else ed25519.Ed25519PrivateKey.generate() if kind == "Ed25519"
           else ec.generate_private_key(getattr(ec, f"SEC{kind}R1")()))
    own = Issued(name, key, kind == "RSA-PSS")
    signer, version = issuer or own, wanted.get("version", 2)
    algorithm, arguments = signer.algorithm(wanted.get("hash", "SHA256"))
    critical = der(1, b"\xff") if "critical" in change else b""
    extensions = [sequence(oid(arcs), critical if arcs in change else b"", der(4, value))
                  for arcs, value in wanted.items() if arcs[0].isdigit() and value and version]
    times = (time.strftime("%y%m%d%H%M%SZ", time.gmtime(time.time() + 3600 * it))
             for it in wanted.get("hours", (-1, 9)))
    body = sequence(der(0xa0, number(version)) if version else b"", number(wanted.get("serial", 7)), algorithm,
                    signer.name, sequence(*(der(0x17, each.encode()) for each in times)), name,
                    key.public_key().public_bytes(serialization.Encoding.DER,
                                                  serialization.PublicFormat.SubjectPublicKeyInfo),
                    der(0xa3, sequence(*extensions)) if extensions else b"")
    signature = signer.key.sign(b"other" if "forged" in wanted else body, *arguments)
    own.pem = ssl.DER_cert_to_PEM_cert(sequence(body, algorithm, der(3, b"\0", signature))).encode()
    return own


class Chain:
    """`changes` names one for each certificate, from the leaf to the root. A leaf alone is its own root."""

    def __init__(self, index: int, changes: tuple[str, ...], folder: Path) -> None:
        self.name, self.changes, self.file = f"chain-{index}", changes, folder / f"{index}.pem"
        issued: list[Issued] = []
        for depth, change in reversed(list(enumerate(changes))):
            usual = authority() if depth else names(f"dns:{HOST}")
            issued.insert(0, issue(f"{index}.{depth}", depth, issued[0] if issued else None, usual, CHANGES[change]))
        self.root = issued[-1].pem
        key = issued[0].key.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8,
                                          serialization.NoEncryption())
        self.file.write_bytes(b"".join(each.pem for each in issued[:-1] or issued) + key)

    def context(self, protocol: ssl._SSLMethod) -> ssl.SSLContext:
        context = ssl.SSLContext(protocol)
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        context.set_ciphers("DEFAULT:@SECLEVEL=0")
        context.load_cert_chain(self.file)
        return context

    def spoils_a_file(self) -> bool:
        """Whether Go cannot read its root, and so would refuse the whole of --client-ca-file."""
        return self.changes[-1] in ("negative serial", "universal name", "printable name with an at",
                                    "critical key identifier", "damaged basic constraints")


def generate(seed: int, count: int, folder: Path) -> list[Chain]:
    pick, rows = random.Random(seed), list[tuple[str, ...]]()
    for change in CHANGES:
        rows += [(change,), (change, "sound", "sound"), ("sound", change, "sound"), ("sound", "sound", change)]
    rows += [(leaf, issuer, "sound") for leaf, issuer in PAIRS]
    rows += [tuple(pick.choice([*CHANGES, *["sound"] * len(CHANGES)]) for _ in range(pick.randint(2, 4)))
             for _ in range(count)]
    chains = []
    for index, row in enumerate(rows):
        with contextlib.suppress(ssl.SSLError):  # OpenSSL cannot present a few
            (chain := Chain(index, row, folder)).context(ssl.PROTOCOL_TLS_SERVER)
            chains.append(chain)
    return chains


def login(api: servers.Api, chain: Chain) -> Any:
    address = api.url.removeprefix("https://")
    with contextlib.closing(http.client.HTTPSConnection(address, context=chain.context(ssl.PROTOCOL_TLS_CLIENT))) as to:
        try:
            to.request("POST", "/apis/authentication.k8s.io/v1/selfsubjectreviews", "{}",
                       {"Content-Type": "application/json"})
            reply = to.getresponse()
        except OSError:
            return "refused"
        return json.load(reply)["status"]["userInfo"] if reply.status == 201 else "refused"


class Webhook(http.server.BaseHTTPRequestHandler):
    """Refuses everything, with whichever chain is being tried."""

    context: ssl.SSLContext

    def setup(self) -> None:
        self.request = self.context.wrap_socket(self.request, server_side=True)
        super().setup()

    def do_POST(self) -> None:
        review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        body = json.dumps(review | {"response": {"uid": review["request"]["uid"], "allowed": False}}).encode()
        self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body))


class WebhookServer(http.server.ThreadingHTTPServer):
    def handle_error(self, *_: Any) -> None:
        """Many handshakes are meant to fail."""


def believed(user: steps.User, chains: list[Chain], port: int) -> list[bool]:
    user.rest("POST", "/api/v1/namespaces/{ns}/services", {
        "metadata": {"name": "hook"}, "spec": {"type": "ExternalName", "externalName": servers.HOST_IP}})
    rule = {"operations": ["CREATE"], "apiGroups": [""], "apiVersions": ["v1"], "resources": ["configmaps"]}
    user.rest("POST", "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations", {
        "metadata": {"name": "chains"},
        "webhooks": [{"name": f"{chain.name}.example.com", "sideEffects": "None", "admissionReviewVersions": ["v1"],
                      "rules": [rule], "objectSelector": {"matchLabels": {"chain": chain.name}},
                      "clientConfig": {"service": {"namespace": NAMESPACE, "name": "hook", "port": port},
                                       "caBundle": base64.b64encode(chain.root).decode()}} for chain in chains]})

    def code(chain: Chain) -> int:
        Webhook.context = chain.context(ssl.PROTOCOL_TLS_SERVER)
        return user.request("POST", "/api/v1/namespaces/{ns}/configmaps?dryRun=All",
                            {"metadata": {"name": "a", "labels": {"chain": chain.name}}}).status_code
    steps.eventually("the webhooks", lambda: code(chains[0]) == 400)
    return [code(chain) == 400 for chain in chains]


def outcomes(target: str, chains: list[Chain], port: int) -> dict[str, Any]:
    with servers.scratch() as folder, servers.running(store := servers.Store(servers.TARGETS[target][1], folder)):
        api = servers.ApiServer(servers.TARGETS[target][0], folder, store, [f"--client-ca-file={folder / 'roots'}"])
        assert api.pki
        clients = [chain for chain in chains if not chain.spoils_a_file()]
        (folder / "roots").write_bytes(Path(api.pki.ca).read_bytes() + b"".join(chain.root for chain in clients))
        with servers.running(api):
            found = {f"client {chain.name} {chain.changes}": login(api, chain) for chain in clients}
            verdicts = believed(steps.User(api, NAMESPACE), chains, port)
        return found | {f"server {chain.name} {chain.changes}": verdict for chain, verdict in zip(chains, verdicts)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    servers.add_target(parser)
    parser.add_argument("--seed", type=int, default=random.randrange(1 << 16))
    parser.add_argument("--count", type=int, default=100, help="how many random chains follow the fixed ones")
    args = parser.parse_args()
    with servers.scratch() as folder, WebhookServer((servers.HOST_IP, 0), Webhook) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        chains = generate(args.seed, args.count, folder)
        want, got = (outcomes(target, chains, server.server_port) for target in ("ref", args.target))
        server.shutdown()
    differing = [name for name in want if want[name] != got[name]]
    for name in differing:
        print(f"DIFF {name}: want {want[name]}, got {got[name]}")
    accepted = sum(outcome not in ("refused", False) for outcome in want.values())
    print(f"{len(want) - len(differing)} of {len(want)} alike; the reference accepts {accepted} (seed {args.seed})")
    sys.exit(bool(differing))


if __name__ == "__main__":
    main()
