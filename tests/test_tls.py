"""TLS and client certificates."""

import contextlib
import signal
import socket
import ssl
import subprocess
import time

import pytest

import test_http
from secured import Authority, connect_tls, start_secured, status_on, write_web_config
from support import NOW, PATIENCE_S, model, own_metrics, run_millrace, series, stored, wait_until


def is_let_in(server, context):
    with contextlib.closing(connect_tls(server, context)) as connection:
        try:
            return status_on(connection) == 200
        except (ssl.SSLError, ConnectionError):
            return False


class TestAllThatPlainHttpDoes:
    @pytest.fixture
    def start(self, start, ca, monkeypatch):
        plain, context = test_http.connect, ca.trust()
        monkeypatch.setattr(
            test_http,
            "connect",
            lambda server: context.wrap_socket(plain(server), server_hostname="127.0.0.1"),
        )
        return lambda *flags: start_secured(start, ca.folder, ca.tls(), *flags, context=context)

    @pytest.mark.parametrize(
        "name",
        [
            "a_connection_serves_many_requests",
            "pipelined_requests_are_answered_in_order",
            "a_chunked_body_is_stored",
            "a_client_that_expects_100_is_told_to_go_on_or_refused_at_once",
            "what_is_not_http_gets_400_and_ends_the_connection",
            "a_read_answers_several_queries_in_the_form_asked_for",
        ],
    )
    def test_on_one_server(self, server, name):
        getattr(test_http, f"test_{name}")(server)

    @pytest.mark.parametrize(
        "name",
        [
            "an_early_refusal_reaches_a_client_that_sends_its_whole_body_first",
            "a_slow_reader_holds_its_turn_and_no_write_until_it_leaves",
            "a_stalled_request_does_not_hold_up_a_shutdown_for_ever",
        ],
    )
    def test_with_flags(self, start, name):
        getattr(test_http, f"test_{name}")(start)

    def test_a_reply_larger_than_the_socket_takes_arrives_whole(self, server):
        test_http.fill(server)
        assert len(stored(server)) == 500
        assert len(server.read(test_http.EVERYTHING, streamed=True)) > 500 * 32_000

    def test_an_upload_is_streamed(self, server):
        sent = series("m", *((NOW - 50_000 + i, float(i)) for i in range(50_000)))
        lines = (b"m %d %d\n" % (value, t) for t, value in sent.samples)
        body = b"".join(lines)
        for form in (body, iter([body[:7], body[7:]])):
            reply = server.request("POST", "/api/v1/import?format=prometheus", form)
            assert reply.status == 200 and b'"stored":50000' in reply.body
        assert stored(server) == model(sent)

    def test_a_body_that_ends_with_the_connection_ends_with_a_goodbye(self, server, ca):
        plain = socket.create_connection(("127.0.0.1", server.port), PATIENCE_S)
        context = ca.trust()
        context.options &= ~ssl.OP_IGNORE_UNEXPECTED_EOF
        with context.wrap_socket(
            plain, server_hostname="127.0.0.1", suppress_ragged_eofs=False
        ) as client:
            client.sendall(b"GET /-/ready HTTP/1.0\r\n\r\n")
            assert test_http.read_to_end(client).endswith(b"ready.\n")


def test_plain_http_is_told_to_use_tls(start, ca):
    server = start_secured(start, ca.folder, ca.tls())
    reply = server.request("GET", "/-/ready")
    assert reply.status == 400 and b"https://" in reply.body
    assert f"https://{server.address}/api/v1/write" in server.log()


def test_the_chain_is_sent(start, ca):
    intermediate = Authority(ca.folder, "intermediate", parent=ca)
    assert is_let_in(start_secured(start, ca.folder, intermediate.tls()), ca.trust())


def test_versions_suites_and_curves_are_as_configured(start, ca):
    suites = ["TLS_AES_128_GCM_SHA256", "TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256"]
    config = ca.tls(max_version="TLS12", cipher_suites=suites, curve_preferences=["CurveP256"])
    server = start_secured(start, ca.folder, config)
    with contextlib.closing(connect_tls(server, ca.trust())) as connection:
        assert status_on(connection) == 200
        assert connection.sock.cipher()[:2] == ("ECDHE-ECDSA-CHACHA20-POLY1305", "TLSv1.2")

    server = start_secured(start, ca.folder, ca.tls(min_version="TLS13"))
    old, other_curve = ca.trust(), ca.trust()
    old.maximum_version = ssl.TLSVersion.TLSv1_2
    other_curve.set_ecdh_curve("secp384r1")
    assert not is_let_in(server, old) and is_let_in(server, other_curve)
    server = start_secured(start, ca.folder, ca.tls(curve_preferences=["X25519"]))
    assert not is_let_in(server, other_curve) and is_let_in(server, ca.trust())


@pytest.mark.parametrize(
    "kind, admitted",
    [
        ("RequestClientCert", {"none", "foreign", "signed"}),
        ("RequireAnyClientCert", {"foreign", "signed"}),
        ("VerifyClientCertIfGiven", {"none", "signed"}),
        ("RequireAndVerifyClientCert", {"signed"}),
    ],
)
@pytest.mark.parametrize("version", ["TLS12", "TLS13"])
def test_each_client_auth_type_admits_whom_it_should(start, ca, kind, admitted, version):
    identities = {
        "none": None,
        "signed": ca.issue("signed"),
        "foreign": Authority(ca.folder, "other").issue("foreign"),
    }
    config = ca.mutual_tls(client_auth_type=kind, max_version=version)
    server = start_secured(start, ca.folder, config)
    assert {n for n, one in identities.items() if is_let_in(server, ca.trust(one))} == admitted


def test_only_listed_names_are_let_in_also_on_an_open_connection(start, ca):
    sans = ["DNS:a.example.com", "IP:::1", "email:a@example.com", "URI:spiffe://example.com/a"]
    listed = [ca.trust(ca.issue(f"c{i}", f"DNS:x.example.com,{s}")) for i, s in enumerate(sans)]
    config = ca.mutual_tls(client_allowed_sans=[san.partition(":")[2] for san in sans])
    server = start_secured(start, ca.folder, config, context=listed[1])
    assert all(is_let_in(server, context) for context in listed)
    assert not is_let_in(server, ca.trust(ca.issue("other", "DNS:b.a.example.com")))
    assert own_metrics(server)["millrace_http_tls_handshake_failures_total"] == 1
    assert "client_allowed_sans" in server.log()

    with contextlib.closing(connect_tls(server, listed[0])) as connection:
        assert status_on(connection) == 200
        del config["tls_server_config"]["client_allowed_sans"][0]
        write_web_config(ca.folder, config)
        server.process.send_signal(signal.SIGHUP)
        wait_until(lambda: "reloaded the web config" in server.log())
        assert status_on(connection) == 503
    assert not is_let_in(server, listed[0]) and is_let_in(server, listed[1])


def test_a_certificate_alone_is_no_admin_unless_it_is_listed(start, ca):
    rights = {"ops.example": ["read", "admin"], "viewer.example": ["read"]}
    config = {**ca.mutual_tls(), "client_cert_rights": rights}
    server = start_secured(start, ca.folder, config)
    for name, statuses in {
        "ops": [200, 403, 204],
        "viewer": [200, 403, 403],
        "other": [200, 204, 403],
    }.items():
        context = ca.trust(ca.issue(name, f"DNS:{name}.example"))
        server.connect = lambda context=context: connect_tls(server, context)
        replies = [
            server.request("GET", "/api/v1/labels"),
            server.write([series("up", (NOW, 1.0))]),
            server.request("POST", "/api/v1/admin/tsdb/delete_series?match[]=up"),
        ]
        assert [reply.status for reply in replies] == statuses, name
    assert b"client_cert_rights" in replies[2].body


def test_a_renewed_certificate_is_used_without_a_signal_and_a_bad_one_is_not(start, ca):
    server = start_secured(start, ca.folder, ca.tls(), context=ca.trust())
    expiry = own_metrics(server)["millrace_http_tls_certificate_expiry_timestamp_seconds"]
    assert abs(expiry - time.time() - 2 * 86400) < 600
    successor = Authority(ca.folder, "successor")
    cert, key = successor.issue("renewed")
    with contextlib.closing(server.connect()) as connection:
        assert status_on(connection) == 200
        cert.replace(ca.folder / "server.crt")
        wait_until(lambda: "the key does not belong to the certificate" in server.log())
        assert own_metrics(server)["millrace_web_config_last_reload_successful"] == 0

        key.replace(ca.folder / "server.key")
        wait_until(lambda: is_let_in(server, successor.trust()), pause_s=0.2)
        assert not is_let_in(server, ca.trust())
        assert status_on(connection) == 200


def test_a_reload_cannot_turn_tls_off(start, ca):
    server = start_secured(start, ca.folder, ca.tls())
    write_web_config(ca.folder, {})
    server.process.send_signal(signal.SIGHUP)
    wait_until(lambda: "needs a restart" in server.log())
    assert is_let_in(server, ca.trust())


def test_asking_to_renegotiate_ends_the_connection(start, ca):
    server = start_secured(start, ca.folder, ca.tls())
    command = ["openssl", "s_client", "-tls1_2", "-connect", server.address]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, **pipes) as client:
        try:
            client.stdin.write(b"R\n")
            client.stdin.flush()
            client.wait(PATIENCE_S)
        finally:
            client.kill()
        assert b"no renegotiation" in client.stderr.read()
    assert is_let_in(server, ca.trust())


def test_a_stalled_handshake_is_dropped(start, ca):
    server = start_secured(start, ca.folder, ca.tls(), "--web.read-header-timeout=200ms")
    for sent in (b"", b"\x16\x03\x01\x02\x00\x01"):
        with test_http.connect(server) as client:
            client.sendall(sent)
            assert test_http.read_to_end(client) == b""


@pytest.mark.parametrize(
    "settings, cause",
    [
        ({"cert_file": "missing"}, "cert_file: cannot read the file: No such file"),
        ({"cert_file": "server.key"}, "no certificate in PEM form"),
        ({"key_file": "server.crt"}, "not a private key"),
        ({"key_file": "ca.key"}, "does not belong"),
        ({"cipher_suites": ["TLS_ECDHE_RSA_WITH_NULL_SHA"]}, "unknown or weak cipher suite"),
    ],
)
def test_a_bad_file_stops_the_start(ca, settings, cause):
    path = write_web_config(ca.folder, ca.tls(**settings))
    result = run_millrace(
        "serve",
        f"--web.config.file={path}",
        "--web.listen-address=127.0.0.1:0",
        f"--storage.tsdb.path={ca.folder}/data",
    )
    assert result.returncode == 1 and cause in result.stderr and "PRIVATE" not in result.stderr
