"""Runs a server as a container would, with no container engine."""

import functools
import json
import os
import signal
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Self

from harness.daemon import PATIENCE_SECONDS, wait_until
from harness.paths import PREDICTCTL, PREDICTD, ROOT
from harness.tools import cannot_run, output_of, tool

EXAMPLE_MODELS = ROOT / "examples/models"
INFER_SEVEN = ("infer", "digits", "--input", ROOT / "examples/seven.npy")

_ISOLATION = ["--unshare-net", "--unshare-pid", "--as-pid-1", "--die-with-parent", "--clearenv"]
_PATH = "/opt/predictd:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


@functools.cache
def _may_isolate() -> bool:
    trial = [tool("bwrap"), *_ISOLATION, "--ro-bind", "/", "/", "--proc", "/proc", "/bin/true"]
    return os.geteuid() == 0 and subprocess.run(trial).returncode == 0


def require_namespaces() -> None:
    if not _may_isolate():
        cannot_run("this needs root, and the right to make namespaces")


class Container:
    """`command` as process 1, with a read-only root, a network of its own and no privileges.

    Without a `root` it has this machine's libraries and this build's predictd. `mounts` maps paths
    inside to paths outside.
    """

    def __init__(
        self,
        command: Sequence[str],
        user: int,
        mounts: Mapping[str, Path],
        env: Mapping[str, str] | None = None,
        root: Path | None = None,
    ) -> None:
        require_namespaces()
        system = {path: Path(path) for path in ("/usr", "/lib", "/lib64", "/etc/ld.so.cache")}
        mounts = {
            **({"/": root} if root else {**system, "/opt/predictd": PREDICTD.parent}),
            **mounts,
        }
        self._env = {"PATH": _PATH, **(env or {})}
        self._as_user = ["setpriv", f"--reuid={user}", f"--regid={user}", "--clear-groups"]
        self._command = [tool("bwrap"), *_ISOLATION]
        for inside, outside in mounts.items():
            self._command += ["--dir", str(Path(inside).parent), "--ro-bind", str(outside), inside]
        for name, value in self._env.items():
            self._command += ["--setenv", name, value]
        self._command += ["--proc", "/proc", "--dev", "/dev", "--remount-ro", "/", "--chdir", "/"]
        self._command += [*self._as_user, *command]

    def __enter__(self) -> Self:
        self._log_file = tempfile.NamedTemporaryFile(prefix="container-", suffix=".log")
        reading, writing = os.pipe()
        self._process = subprocess.Popen(
            [self._command[0], "--info-fd", str(writing), *self._command[1:]],
            stdout=self._log_file,
            stderr=subprocess.STDOUT,
            pass_fds=[writing],
        )
        os.close(writing)
        with open(reading) as info:
            self.pid: int = json.load(info)["child-pid"]
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        if self._process.poll() is None:
            self.send(signal.SIGKILL)
        self._process.wait()
        if error_type:
            print(self.log)
        self._log_file.close()

    @property
    def log(self) -> str:
        return Path(self._log_file.name).read_text(errors="replace")

    def send(self, how: signal.Signals) -> None:
        os.kill(self.pid, how)

    def exit_code(self) -> int:
        return self._process.wait(PATIENCE_SECONDS)

    def nearby(self, *command: str | Path) -> list[str | Path]:
        """`command`, changed to run from this machine's files on the container's network."""
        return ["nsenter", f"--target={self.pid}", "--net", *command]

    def execute(self, *command: str) -> int:
        """As `docker exec`. Gives the exit code."""
        enter = ["nsenter", f"--target={self.pid}", "--mount", "--net", "--pid", "--root"]
        return subprocess.run([*enter, *self._as_user, *command], env=self._env).returncode

    def status_of(self, path: str, port: int) -> int:
        """Of an HTTP GET, or 0 if nothing answers."""
        assert self._process.poll() is None, "the server has exited"
        flags = [
            "--silent",
            "--noproxy",
            "*",
            "--output",
            os.devnull,
            "--write-out",
            "%{http_code}",
        ]
        # Not 127.0.0.1, on which a server that kept to its default host would answer.
        command = self.nearby("curl", *flags, f"http://127.0.0.2:{port}{path}")
        return int(subprocess.run(command, stdout=subprocess.PIPE).stdout or 0)

    def await_status(self, path: str, port: int, status: int = 200) -> None:
        wait_until(lambda: self.status_of(path, port) == status, f"{path} to give {status}")

    def assert_infers(self, port: int, *flags: str | Path) -> None:
        command = self.nearby(PREDICTCTL, "--server", f"127.0.0.2:{port}", *flags, *INFER_SEVEN)
        assert "largest: index 7" in output_of(*command)
