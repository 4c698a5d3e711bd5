"""The credentials, certificates, redirects and proxies of import, export and query."""

import contextlib
import http.server
import select
import socket
import socketserver
import ssl
import threading

import pytest

from secured import AUTH, PASSWORD, TOKENS, basic, start_secured
from support import NOW, run_millrace, series, store, stored

VECTOR = b'{"status":"success","data":{"resultType":"vector","result":[]}}'


def file_flag(folder, flag, text):
    (folder / flag).write_text(text + "\n")
    return f"--{flag}={folder / flag}"


def failure(*arguments):
    result = run_millrace(*arguments)
    assert result.returncode != 0
    return result.stderr


def test_each_command_takes_each_kind_of_credential(start, ca, monkeypatch):
    cert, key = ca.issue("client")
    server = start_secured(start, ca.folder, {**ca.mutual_tls(), **AUTH})
    trusting = [f"--url=https://{server.address}", f"--tls.ca-file={ca.cert}"]
    known = [*trusting, f"--tls.cert-file={cert}", f"--tls.key-file={key}"]
    data = ca.folder / "m.prom"
    data.write_text("".join(f"m {i} {NOW - i}\n" for i in range(100_000)))
    token = file_flag(ca.folder, "bearer-token-file", TOKENS["write"])
    user = ["--username=alice", file_flag(ca.folder, "password-file", PASSWORD)]

    assert "certificate required" in failure("import", *trusting, token, data)
    assert "401" in failure("import", *known, data)
    assert "lacks the read permission" in failure("export", *known, token, "--format=csv")
    assert "needs a user" in failure("query", *known, "m")

    assert run_millrace("import", *known, token, data).returncode == 0
    assert run_millrace("export", *known, *user, "--format=csv").stdout.count("\n") == 100_001
    count = ["query", *known, f"--time={NOW // 1000}", "count_over_time(m[1h])"]
    monkeypatch.setenv("MILLRACE_BEARER_TOKEN", TOKENS["read"])
    assert "100000" in run_millrace(*count).stdout
    assert "100000" in run_millrace(*count, *user).stdout
    assert 'lacks the read permission"' in failure(*count, token)
    monkeypatch.setenv("MILLRACE_USERNAME", "alice")
    monkeypatch.setenv("MILLRACE_PASSWORD", PASSWORD)
    assert "not both" in failure(*count)
    monkeypatch.delenv("MILLRACE_BEARER_TOKEN")
    assert "100000" in run_millrace(*count).stdout


def test_a_secret_file_may_have_a_byte_order_mark_but_may_not_be_utf_16(start, tmp_path):
    token = TOKENS["read"]
    (tmp_path / "token").write_text(token + "\r\n", "utf-8-sig")
    tokens = {"reader": {"token_file": str(tmp_path / "token"), "rights": ["read"]}}
    server = start_secured(start, tmp_path, {**AUTH, "bearer_tokens": tokens}, headers=basic())
    secret = tmp_path / "secret"
    for text, *flags in (
        (token, f"--bearer-token-file={secret}"),
        (PASSWORD, "--username=alice", f"--password-file={secret}"),
    ):
        query = ["query", f"--url=http://{server.address}", *flags, "1"]
        secret.write_text(text + "\r\n", "utf-8-sig")
        assert run_millrace(*query).returncode == 0
        for encoding in "utf-16", "utf-16-le", "utf-16-be":
            secret.write_text(text, encoding)
            assert "-file: the file is UTF-16" in failure(*query)

    web_config = tmp_path / "utf-16.yml"
    web_config.write_text("bearer_tokens: {a: {token_file: secret, rights: [read]}}")
    assert "the file is UTF-16" in failure("check-config", f"--web.config.file={web_config}")


def test_the_source_of_a_copy_has_credentials_of_its_own(start, server, ca, monkeypatch):
    config = {**ca.tls(), **AUTH}
    source = start_secured(start, ca.folder, config, context=ca.trust(), headers=basic())
    store(source, series("m", (NOW, 1.0)))
    copy = ["import", f"--url=http://{server.address}", f"--from=https://{source.address}"]
    copy += [f"--start={NOW // 1000}", f"--resume-dir={ca.folder}"]
    trusting = [*copy, f"--from.tls.ca-file={ca.cert}"]
    assert "local issuer" in failure(*copy)
    assert "401" in failure(*trusting, file_flag(ca.folder, "bearer-token-file", TOKENS["read"]))
    monkeypatch.setenv("MILLRACE_FROM_BEARER_TOKEN", TOKENS["read"])
    assert run_millrace(*trusting).returncode == 0
    assert stored(server) == stored(source)


def test_the_server_must_prove_its_name(start, ca):
    server = start_secured(start, ca.folder, ca.tls("DNS:a.example.com"))
    query = ["query", f"--url=https://{server.address}", "1"]
    trusting = [*query, f"--tls.ca-file={ca.cert}"]
    assert "local issuer" in failure(*query, "--tls.server-name=a.example.com")
    assert "matches target host name '127.0.0.1'" in failure(*trusting)
    assert "matches target host name 'b.example.com'" in failure(
        *trusting, "--tls.server-name=b.example.com"
    )
    assert run_millrace(*trusting, "--tls.server-name=a.example.com").returncode == 0
    assert run_millrace(*query, "--tls.insecure-skip-verify").returncode == 0


def test_ssl_cert_file_names_the_cas_unless_a_flag_does(start, ca, monkeypatch):
    server = start_secured(start, ca.folder, ca.tls())
    query = ["query", f"--url=https://{server.address}", "1"]
    monkeypatch.setenv("SSL_CERT_FILE", str(ca.cert))
    assert run_millrace(*query).returncode == 0
    assert "local issuer" in failure(*query, f"--tls.ca-file={ca.issue('other')[0]}")


def test_a_mistake_is_named_and_shows_no_secret(server, ca):
    url, secure = f"--url=http://{server.address}", f"--url=https://{server.address}"
    for cause, flags in {
        "may not hold a user name": [f"--url=http://alice:hunter2@{server.address}"],
        "--bearer-token-file: cannot read": [url, "--bearer-token-file=hunter2"],
        "one line": [url, file_flag(ca.folder, "bearer-token-file", "hunter2\nHost: a")],
        "MILLRACE_PASSWORD": [url, "--username=alice"],
        "begins with https://": [url, f"--tls.ca-file={ca.cert}"],
        "go together": [url, f"--tls.cert-file={ca.cert}"],
        "private key": [secure, f"--tls.cert-file={ca.cert}", f"--tls.key-file={ca.cert}"],
        "does not speak TLS": [secure],
    }.items():
        said = failure("query", "1", *flags)
        assert cause in said and "hunter2" not in said


@contextlib.contextmanager
def web_server(ca, answer):
    """Answers with `answer(path)`: a status and headers. `seen` is what each client showed."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def reply(self):
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            listener.seen.append((self.headers["Authorization"], bool(self.request.getpeercert())))
            status, headers = answer(self.path)
            self.send_response_only(status)
            for name, value in {**headers, "Content-Length": len(VECTOR)}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(VECTOR)

        do_GET = do_POST = reply

    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=ca.cert)
    context.load_cert_chain(*ca.issue("server", "IP:127.0.0.1,DNS:localhost"))
    context.verify_mode = ssl.CERT_OPTIONAL
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as listener:
        listener.socket = context.wrap_socket(listener.socket, server_side=True)
        listener.seen, listener.url = [], f"https://127.0.0.1:{listener.server_port}"
        threading.Thread(target=listener.serve_forever, args=(0.02,)).start()
        try:
            yield listener
        finally:
            listener.shutdown()


def test_credentials_follow_a_redirect_only_within_the_origin(ca):
    cert, key = ca.issue("client")
    flags = [f"--tls.ca-file={ca.cert}", f"--tls.cert-file={cert}", f"--tls.key-file={key}"]
    flags += ["--username=alice", file_flag(ca.folder, "password-file", PASSWORD)]

    def at_home(path):
        by_another_name = home.url.replace("127.0.0.1", "localhost")
        onward = {"/api/v1/query": "/moved", "/moved": f"{by_another_name}/again"}
        return 307, {"Location": onward.get(path, f"{other.url}/end")}

    with web_server(ca, lambda _: (200, {})) as other, web_server(ca, at_home) as home:
        assert run_millrace("query", f"--url={home.url}", *flags, "m").returncode == 0
    shown, nothing = (basic()["Authorization"], True), (None, False)
    assert (home.seen, other.seen) == ([shown, shown, nothing], [nothing])


@pytest.mark.parametrize(
    "command, status, location, cause",
    [
        (["query", "m"], 307, "http://127.0.0.1:{port}/", "has no TLS"),
        (["query", "m"], 302, "/login", "drop the request's body"),
        (["query", "m"], 308, "/round", "more than 10 times"),
        (["export", "--format=csv"], 302, "/login?key=hunter2", "the web page"),
    ],
)
def test_a_redirect_that_would_do_harm_is_an_error(ca, command, status, location, cause):
    def answer(path):
        if path.startswith("/login"):
            return 200, {"Content-Type": "text/html; charset=utf-8"}
        return status, {"Location": location.format(port=home.server_port)}

    with web_server(ca, answer) as home:
        said = failure(*command, f"--url={home.url}", f"--tls.ca-file={ca.cert}")
    assert cause in said and "hunter2" not in said


@contextlib.contextmanager
def tcp_server(handle):
    """Calls `handle(socket)` for each connection. Gives its address."""
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), lambda s, *_: handle(s)) as listener:
        threading.Thread(target=listener.serve_forever, args=(0.02,)).start()
        try:
            yield f"127.0.0.1:{listener.server_address[1]}"
        finally:
            listener.shutdown()


@pytest.mark.parametrize(
    "answer, cause",
    [
        (None, "the server was silent for 300ms"),
        (b"", "no reply from"),
        (b"SSH-2.0-OpenSSH\r\n", "is not HTTP/1"),
        (b"HTTP/1.1 200 OK\r\nContent-Le", "no reply from"),
        (b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nshort", "broke off"),
        (b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\n", "broke off"),
    ],
)
def test_a_broken_reply_is_an_error_that_names_the_cause(answer, cause):
    def handle(client):
        client.recv(65536)
        client.recv(1) if answer is None else client.sendall(answer)

    with tcp_server(handle) as address:
        flags = ["--timeout=300ms"] if answer is None else []
        assert cause in failure("export", "--format=csv", f"--url={address}", *flags)


# Too long for DNS, so no test can reach another machine by it.
REMOTE = "x" * 64 + ".invalid"


@contextlib.contextmanager
def proxy(monkeypatch, variables, server):
    """Sets `variables` to a proxy that leads only to `server`. Gives the heads that it saw."""
    heads = []

    def handle(client):
        head = client.recv(65536)
        heads.append(head.decode())
        with socket.create_connection(("127.0.0.1", server.address.split(":")[1])) as upstream:
            if head.startswith(b"CONNECT"):
                client.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
            else:
                upstream.sendall(head.replace(f"http://{REMOTE}".encode(), b"", 1))
            other = {client: upstream, upstream: client}
            with contextlib.suppress(ConnectionError):
                while data := (ready := select.select(other, [], [])[0][0]).recv(65536):
                    other[ready].sendall(data)

    with tcp_server(handle) as address:
        for name in ["http_proxy", "https_proxy", "all_proxy", "no_proxy"]:
            monkeypatch.delenv(name, raising=False)
            monkeypatch.delenv(name.upper(), raising=False)
        for name in variables:
            monkeypatch.setenv(name, f"http://{address}")
        yield heads


@pytest.mark.parametrize("variable", ["http_proxy", "HTTP_PROXY", "ALL_PROXY"])
def test_only_a_remote_host_goes_through_the_proxy(start, monkeypatch, variable):
    server = start(f"--web.external-url=http://{REMOTE}")
    with proxy(monkeypatch, [variable], server) as heads:
        for local in [server.address, server.address.replace("127.0.0.1", "localhost")]:
            assert run_millrace("query", f"--url={local}", "1").returncode == 0
        assert heads == []
        assert "42" in run_millrace("query", f"--url={REMOTE}", "6 * 7").stdout
        monkeypatch.setenv("NO_PROXY", ".invalid")
        assert "Could not resolve host" in failure("query", f"--url={REMOTE}", "1")
    assert [head.split()[:2] for head in heads] == [["POST", f"http://{REMOTE}/api/v1/query"]]


def test_a_proxy_sees_no_credential_of_an_https_request(start, ca, monkeypatch):
    server = start_secured(start, ca.folder, {**ca.tls("DNS:a.example.com"), **AUTH})
    query = ["query", f"--url=https://{REMOTE}", f"--tls.ca-file={ca.cert}", "6 * 7"]
    monkeypatch.setenv("MILLRACE_BEARER_TOKEN", TOKENS["read"])
    with proxy(monkeypatch, ["HTTPS_PROXY"], server) as heads:
        assert "42" in run_millrace(*query[:-1], "--tls.insecure-skip-verify", "6 * 7").stdout
        assert "no alternative certificate" in failure(*query)
    assert len(heads) == 2
    for head in heads:
        assert head.startswith(f"CONNECT {REMOTE}:443 ") and "Authorization" not in head


def test_a_bad_proxy_url_shows_no_password(monkeypatch):
    monkeypatch.setenv("http_proxy", "http://me:hunter2@127.0.0.1:port")
    said = failure("query", f"--url={REMOTE}", "1")
    assert "proxy" in said and "hunter2" not in said
