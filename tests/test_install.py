"""`cmake --install` and the Debian package."""

import pathlib
import re
import shlex
import subprocess

import pytest

from harness.servers import binary
from links import broken_links
from support import NOW, model, series, store, stored

pytestmark = pytest.mark.slow


def output_of(*command):
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout + result.stderr


def build_folder():
    return pathlib.Path(binary("millrace")).parent


@pytest.fixture(scope="module")
def package(tmp_path_factory):
    folder = tmp_path_factory.mktemp("package")
    output_of("cpack", "--config", build_folder() / "CPackConfig.cmake", "-B", folder)
    (deb,) = folder.glob("millrace_*.deb")
    output_of("dpkg-deb", "--raw-extract", deb, folder / "root")
    return folder / "root"


def test_the_installed_unit_names_the_installed_binary(tmp_path):
    output_of("cmake", "--install", build_folder(), "--prefix", tmp_path)
    unit = tmp_path / "lib/systemd/system/millrace.service"
    assert f"\nExecStart={tmp_path}/bin/millrace serve " in unit.read_text()
    assert re.search(r"^After=.*\btime-sync\.target", unit.read_text(), re.MULTILINE)
    assert "millrace.service" not in output_of("systemd-analyze", "verify", "--man=no", unit)


def test_the_package_holds_the_manual_and_completion(package):
    for path in (
        "usr/lib/sysusers.d/millrace.conf",
        "usr/share/bash-completion/completions/millrace",
        "usr/share/doc/millrace/docs/operating.md",
        "usr/share/fish/vendor_completions.d/millrace.fish",
        "usr/share/man/man1/millrace.1.gz",
        "usr/share/millrace/alerts.yml",
        "usr/share/zsh/vendor-completions/_millrace",
    ):
        assert (package / path).stat().st_size > 0
    assert re.search(r"^Depends: .*libre2", (package / "DEBIAN/control").read_text(), re.MULTILINE)
    settings = {f"/{path.relative_to(package)}" for path in package.glob("etc/*/*")}
    assert settings == set((package / "DEBIAN/conffiles").read_text().split())


def test_the_links_of_the_installed_docs_work(package):
    docs = package / "usr/share/doc/millrace"
    pages = list(docs.rglob("*.md"))
    assert docs / "README.md" in pages
    assert broken_links(docs, pages) == []


def test_the_packaged_service_stores_samples(package, start, monkeypatch):
    unit = (package / "usr/lib/systemd/system/millrace.service").read_text()
    assert "\nExecStart=/usr/bin/millrace serve " in unit
    flags = re.search('^ARGS="(.*)"', (package / "etc/default/millrace").read_text(), re.MULTILINE)
    monkeypatch.setenv("MILLRACE_BIN", str(package / "usr/bin/millrace"))
    server = start(*shlex.split(flags[1].replace("=/", f"={package}/")))
    sent = series("m", (NOW, 1.0))
    store(server, sent)
    assert stored(server) == model(sent)


def test_the_licences_cover_what_is_linked_and_bundled(package, server):
    licences = (package / "usr/share/doc/millrace/third-party-licenses.txt").read_bytes()
    assert server.request("GET", "/assets/third-party-licenses.txt").body == licences
    for expected in (
        "uplot",
        "libre2-dev",
        "Boost Software License",
        "END OF TERMS AND CONDITIONS",
    ):
        assert expected.encode() in licences

    runtime = {"c", "m", "gcc_s", "stdc++"}
    dynamic = output_of("readelf", "--dynamic", package / "usr/bin/millrace")
    linked = set(re.findall(r"\[(lib\S+\.so)\.", dynamic)) - {f"lib{name}.so" for name in runtime}
    assert "libre2.so" in linked
    for library in linked:
        owner = output_of("dpkg-query", "--search", f"*/lib/*-gnu/{library}").split(":")[0]
        assert f"\n{owner}\n".encode() in licences, library
