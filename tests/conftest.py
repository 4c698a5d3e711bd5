import os
import shutil
import signal
import threading

import pytest

from alerted import Hook
from harness.servers import Server

pytest.register_assert_rewrite("support")

from secured import Authority  # noqa: E402 (it imports support)

pytest_plugins = ["recorded", "skips"]


@pytest.fixture
def start():
    """Starts servers, Millrace unless told otherwise. Each Millrace must end without a fault."""
    servers = []

    def start_one(*flags, kind="millrace", config="", data=None, wait=True):
        server = Server(kind, flags, config)
        server.data = data or server.data
        server.start() if wait else server.launch()
        servers.append(server)
        return server

    yield start_one

    faults = []
    for server in reversed(servers):
        if server.kind == "millrace":
            expected = (0,) if server.process.poll() is None else (0, 1, -signal.SIGKILL)
            code, log = server.stop(), server.log()
            print(log[-4000:])
            if code not in expected or "Sanitizer" in log or "runtime error" in log:
                first_report = log.find("Sanitizer")
                shown = log[max(first_report - 200, 0) :][:40_000] if first_report >= 0 else ""
                faults.append(f"exit code {code}: {shown or log[-4000:]}")
        server.kill()
        shutil.rmtree(server.home)
    assert not faults, "\n".join(faults)


@pytest.fixture
def server(start):
    return start()


@pytest.fixture
def ca(tmp_path):
    return Authority(tmp_path)


@pytest.fixture
def hook():
    with Hook() as mock:
        threading.Thread(target=mock.serve_forever, args=(0.05,), daemon=True).start()
        yield mock
        mock.shutdown()


@pytest.fixture(autouse=True)
def state(tmp_path, monkeypatch):
    """The folder in which imports note their progress, kept out of the user's own."""
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    return tmp_path / "state/millrace"


@pytest.fixture(autouse=True)
def no_aws_variables(monkeypatch):
    """The user's own keys and endpoints would send a test's backup to a real bucket."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
