"""Bare Debian systems under build/roots, for `./dev image-test` and `./dev system-test`."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from harness.paths import INSTALLED, ROOT
from harness.tools import output_of

ROOTS = INSTALLED / "roots"

# Where the compiler cache and the authorities that this machine's pip trusts are mounted.
CCACHE = "/run/ccache"
_AUTHORITIES = "/run/authorities.crt"

JOBS = os.environ.get("CMAKE_BUILD_PARALLEL_LEVEL", str(len(os.sched_getaffinity(0))))


def run(*command, **options):
    """For what takes minutes, and so should be seen."""
    subprocess.run(command, check=True, **options)


def vacant(name):
    folder = ROOTS / name
    shutil.rmtree(folder, ignore_errors=True)
    ROOTS.mkdir(parents=True, exist_ok=True)
    return folder


def base():
    """Debian 12 with nothing but apt. It is made once, and must not be changed."""
    folder = ROOTS / "base"
    if not folder.exists():
        partial = vacant("base.partial")
        run("debootstrap", "--variant=minbase", "bookworm", partial)
        run("chroot", partial, "apt-get", "clean")
        partial.rename(folder)
    return folder


def bare_root(name):
    folder = vacant(name)
    run("cp", "--archive", base(), folder)
    return folder


def clone(folder):
    """Of the commit that is checked out, without any change since."""
    run("git", "clone", "--quiet", ROOT, folder)
    return folder


def borrowed():
    """What a build in another root takes from this machine: paths inside, to paths outside."""
    settings = output_of(sys.executable, "-m", "pip", "config", "list").replace("'", "")
    settings = dict(line.split("=", 1) for line in settings.splitlines())
    mounts = {CCACHE: Path(output_of("ccache", "--get-config", "cache_dir").strip())}
    mounts[CCACHE].mkdir(parents=True, exist_ok=True)
    lines = ["[global]"]
    if index := settings.get(":env:.index-url", settings.get("global.index-url")):
        lines.append(f"index-url = {index}")
    if authorities := settings.get(":env:.cert", settings.get("global.cert")):
        lines.append(f"cert = {_AUTHORITIES}")
        mounts[_AUTHORITIES] = Path(authorities)
    mounts["/etc/pip.conf"] = ROOTS / "pip.conf"
    mounts["/etc/pip.conf"].write_text("\n".join([*lines, ""]))
    return mounts


def within(root, script, mounts=None):
    """The command that runs a shell script in `root`, as its root user and on our network."""
    command = ["bwrap", "--bind", root, "/", "--proc", "/proc", "--dev", "/dev", "--chdir", "/"]
    command += ["--unshare-pid", "--die-with-parent", "--clearenv"]
    system = {"/sys": "/sys", "/etc/resolv.conf": "/etc/resolv.conf", "/etc/hosts": "/etc/hosts"}
    for inside, outside in {**system, **(mounts or {})}.items():
        command += ["--ro-bind", outside, inside]
    for inside, outside in borrowed().items():
        command += ["--bind" if inside == CCACHE else "--ro-bind", outside, inside]
    env = {name: value for name, value in os.environ.items() if name.lower().endswith("_proxy")}
    env |= {"PATH": "/usr/sbin:/usr/bin", "HOME": "/root", "DEBIAN_FRONTEND": "noninteractive"}
    env |= {"CCACHE_DIR": CCACHE, "CMAKE_BUILD_PARALLEL_LEVEL": JOBS}
    for name, value in env.items():
        command += ["--setenv", name, value]
    return [*command, "bash", "-ec", script]
