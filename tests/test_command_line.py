"""Help, suggestions, the manual and shell completion."""

import os
import pty
import re
import select
import subprocess
import time

import pytest

from harness.servers import ROOT, binary
from support import PATIENCE_S, run_millrace

COMMANDS = ("serve", "query", "import", "export", "verify", "repair", "manual", "completion")


def test_version():
    assert re.fullmatch(r"millrace \d+\.\d+\.\d+\n", run_millrace("--version").stdout)


@pytest.mark.parametrize("command", COMMANDS)
def test_help(command):
    assert re.search(rf"^  {command} ", run_millrace("--help").stdout, re.MULTILINE)
    result = run_millrace(command, "--help")
    assert result.returncode == 0 and f"millrace {command}" in result.stdout


@pytest.mark.parametrize(
    "arguments, said",
    [
        ("serve --web.listen-adress=:1", "Did you mean --web.listen-address?"),
        ("serve --web.listen-adress :1", "Did you mean --web.listen-address?"),
        ("serve --storage-tsdb-path=x", "Did you mean --storage.tsdb.path?"),
        ("serve -storage.tsdb.path=x", "Did you mean --storage.tsdb.path?"),
        ("serve --retention.time=1y", "Did you mean --storage.tsdb.retention.time?"),
        ("serve --retention=1y", "retention.time or --storage.tsdb.retention.size or"),
        ("query --ulr=http://127.0.0.1:1 up", "Did you mean --url?"),
        ("query --strat=1h", "Did you mean --start?"),
        ("export --dry-run", 'Unknown flag "--dry-run". It is for import.'),
        ("serve --zebra", 'Unknown flag "--zebra".\n'),
        ("sevre", 'Unknown command "sevre". Did you mean serve?'),
        ("--log.level=debug", "The command comes first: millrace serve --log.level"),
        ("--log.level=debug serve", "The command comes first: millrace serve --log.level"),
        ("completion tcsh", "tcsh"),
        ("verify", "DIR is required"),
    ],
)
def test_a_mistake_gets_a_suggestion(arguments, said):
    result = run_millrace(*arguments.split())
    assert result.returncode == 2 and said in result.stderr


@pytest.mark.parametrize("arguments", ["query --pasword=hunter2 up", "serve --secret hunter2"])
def test_the_value_of_an_unknown_flag_is_not_repeated(arguments):
    result = run_millrace(*arguments.split())
    assert "Unknown flag" in result.stderr and "hunter2" not in result.stderr


def test_the_flag_reference_is_current():
    """If not: millrace manual --format=markdown > docs/flags.md"""
    generated = run_millrace("manual", "--format=markdown").stdout
    assert "| `--storage.tsdb.path` | `DIR` | `data` |" in generated
    assert (ROOT / "docs/flags.md").read_text() == generated


def test_the_manual_page_has_every_flag():
    groff = ["groff", "-man", "-Tascii", "-ww", "-P-cbou"]
    page = subprocess.run(
        groff, input=run_millrace("manual").stdout, capture_output=True, text=True
    )
    assert page.stderr == ""
    flags = re.findall(r"^\| `(--[\w.-]+)`", (ROOT / "docs/flags.md").read_text(), re.MULTILINE)
    assert flags and [flag for flag in flags if flag not in page.stdout] == []


def type_into(shell, keys, home):
    """The arguments that `millrace` gets after these keys and Enter, in a terminal."""
    script = run_millrace("completion", shell).stdout
    (home / "_millrace").write_text(script)
    stand_in = home / "millrace"
    stand_in.write_text('#!/bin/sh\necho "got<$*>"\n')
    stand_in.chmod(0o755)
    (home / ".zshrc").write_text("fpath=(~ $fpath); autoload compinit; compinit -u; PS1='ready> '")
    (home / ".bashrc").write_text("source ~/_millrace; PS1='ready> '")
    command = {"bash": ["bash", "--rcfile", ".bashrc", "-i"], "zsh": ["zsh", "-d", "-i"]}[shell]
    environment = {"HOME": str(home), "PATH": f"{home}:{os.environ['PATH']}", "TERM": "vt100"}
    terminal, device = pty.openpty()
    pipes = dict(stdin=device, stdout=device, stderr=device)
    process = subprocess.Popen(command, cwd=home, env=environment, start_new_session=True, **pipes)

    def read_until(pattern):
        seen, deadline = "", time.monotonic() + PATIENCE_S
        while not (found := re.search(pattern, seen)):
            assert select.select([terminal], [], [], max(0, deadline - time.monotonic()))[0], seen
            seen += os.read(terminal, 4096).decode(errors="replace")
        return found

    try:
        read_until("ready> ")
        os.write(terminal, f"millrace {keys}\n".encode())
        return read_until("got<(.*)>")[1]
    finally:
        process.kill()
        process.wait()
        os.close(terminal)
        os.close(device)


def complete_in_fish(keys, home):
    line = "millrace " + keys.rstrip("\t")
    program = f"{binary('millrace')} completion fish | source; complete --do-complete $argv[1]"
    environment = {"HOME": str(home), "PATH": os.environ["PATH"]}
    command = ["fish", "--no-config", "-c", program, line]
    offers = subprocess.check_output(command, cwd=home, env=environment, text=True).splitlines()
    return " ".join([*line.split()[1:-1], offers[0].split("\t")[0]])


@pytest.mark.parametrize("shell", ["bash", "zsh", "fish"])
@pytest.mark.parametrize(
    "keys, completed",
    [
        ("ser\t", "serve"),
        ("serve --web.enable-adm\t", "serve --web.enable-admin-api"),
        ("serve --log.level=wa\t", "serve --log.level=warn"),
        ("serve --log.level wa\t", "serve --log.level warn"),
        ("serve --storage.tsdb.path=sam\t", "serve --storage.tsdb.path=samples"),
        ("serve --config.file=tab\t", "serve --config.file=table.csv"),
        ("import --strict tab\t", "import --strict table.csv"),
        ("import --format=pro\t", "import --format=prometheus"),
        ("export --format bl\t", "export --format blocks"),
        ("completion z\t", "completion zsh"),
    ],
)
def test_a_shell_completes(tmp_path, shell, keys, completed):
    (tmp_path / "samples").mkdir()
    (tmp_path / "samples.txt").touch()
    (tmp_path / "table.csv").touch()
    if shell == "fish":
        line = complete_in_fish(keys, tmp_path)
    else:
        line = type_into(shell, keys, tmp_path)
    assert line.rstrip("/") == completed


def test_an_import_refuses_a_value_for_the_label_that_it_drops():
    done = run_millrace("import", "--drop-label=cluster=eu", "blocks")
    assert done.returncode == 2 and "without a value" in done.stderr
