"""Certificates, credentials, and servers that ask for them."""

import base64
import http.client
import json
import ssl
import subprocess

from support import PATIENCE_S, wait_until

PASSWORD = "correct horse"
# From `htpasswd -nBC 4`.
USERS = {"alice": "$2y$04$JgZTalgHHaGVEIC/E2Y.UOdYnkQSTtDRHvasb2NmUh19Sa56KZJoG"}
TOKENS = {right: f"secret-token-that-may-{right}" for right in ("read", "write", "admin")}
AUTH = {
    "basic_auth_users": USERS,
    "basic_auth_rights": {"alice": ["read", "write", "admin"]},
    "bearer_tokens": {r: {"token": token, "rights": [r]} for r, token in TOKENS.items()},
}


def basic(user="alice", password=PASSWORD):
    return {"Authorization": "Basic " + base64.b64encode(f"{user}:{password}".encode()).decode()}


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


class Authority:
    """A CA. With a parent it is an intermediate one, and its certificates come with their chain."""

    def __init__(self, folder, name="ca", parent=None):
        self.folder, self.parent = folder, parent
        self.cert, self.key = self._make(name, parent, "keyUsage=keyCertSign")

    def _make(self, name, signer, *extensions):
        cert, key = (self.folder / f"{name}.{ending}" for ending in ("crt", "key"))
        command = ["openssl", "req", "-x509", "-days", "2", "-subj", f"/CN={name}", "-noenc"]
        command += ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"]
        command += ["-keyout", key, "-out", cert]
        command += ["-CA", signer.cert, "-CAkey", signer.key] if signer else []
        for extension in extensions:
            command += ["-addext", extension]
        subprocess.run(command, check=True, capture_output=True)
        return cert, key

    def issue(self, name, sans="IP:127.0.0.1"):
        cert, key = self._make(name, self, f"subjectAltName={sans}", "basicConstraints=CA:FALSE")
        if self.parent:
            cert.write_text(cert.read_text() + self.cert.read_text())
        return cert, key

    def trust(self, identity=None):
        """A client's TLS settings."""
        context = ssl.create_default_context(cafile=self.cert)
        if identity:
            context.load_cert_chain(*identity)
        return context

    def tls(self, sans="IP:127.0.0.1", **settings):
        """A server's tls_server_config, for a web config in this folder."""
        cert, key = self.issue("server", sans)
        return {"tls_server_config": {"cert_file": cert.name, "key_file": key.name, **settings}}

    def mutual_tls(self, **settings):
        required = {"client_auth_type": "RequireAndVerifyClientCert"}
        return self.tls(**{"client_ca_file": self.cert.name, **required, **settings})


def write_web_config(folder, config):
    (folder / "web.new").write_text(json.dumps(config))
    return (folder / "web.new").replace(folder / "web.yml")


def start_secured(start, folder, config, *flags, context=None, headers=None):
    """The server's own requests then use `context` for TLS, and send `headers` by default."""
    server = start(f"--web.config.file={write_web_config(folder, config)}", *flags, wait=False)
    if context:
        server.connect = lambda: connect_tls(server, context)
    request = server.request
    server.request = lambda method, path, body=None, more=None: request(
        method, path, body, {**(headers or {}), **(more or {})}
    )
    wait_until(lambda: "ready;" in server.log() or server.process.poll() is not None)
    assert server.process.poll() is None, server.log()
    return server


def connect_tls(server, context):
    return http.client.HTTPSConnection(
        "127.0.0.1", server.port, timeout=PATIENCE_S, context=context
    )


def status_on(connection, path="/api/v1/labels", headers=None):
    connection.request("GET", path, headers=headers or {})
    reply = connection.getresponse()
    reply.read()
    return reply.status
