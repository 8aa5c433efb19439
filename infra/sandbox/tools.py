"""Installs pinned tools under `.tools/`, and links their programs into `.tools/bin`.

Usage: tools.py NAME...   where NAME is a group, or a program that a group holds.
"""

from __future__ import annotations

import fcntl
import hashlib
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

TOOLS = (Path(__file__).resolve().parents[2] / ".tools").resolve()
# Without a last check far in the future, SAM asks the internet for a newer version of itself.
SAM_SETTINGS = TOOLS / "sam/metadata.json"


class Group(NamedTuple):
    """Packages that are installed together, in a folder of their own."""

    programs: tuple[str, ...]
    conda: tuple[str, ...] = ()
    pypi: tuple[str, ...] = ()
    npm: tuple[str, ...] = ()


RENDERERS = ("kustomize==5.8.1", "kubernetes-helm==4.2.0")
NODE = "nodejs==26.10.0"
# What goes into Lambda's layer is for Linux, whatever machine installs it.
PLATFORMS = {"layer": "linux-64"}
# Scripts that check the host before a group's packages are installed, and build on them afterwards.
BUILDERS = {"real-node": Path(__file__).with_name("machine.py")}

GROUPS = {
    "rattler": Group(programs=(), pypi=("py-rattler==0.30.0",)),
    "render": Group(programs=("kustomize", "helm"), conda=RENDERERS),
    "layer": Group(programs=(), conda=RENDERERS),
    "cluster": Group(
        programs=(
            "etcd",
            "etcdctl",
            "kube-apiserver",
            "kube-controller-manager",
            "kube-scheduler",
            "kubectl",
            "flux",
            "gitea",
        ),
        conda=(
            "etcd==3.4.16",
            "kubernetes-server==1.34.3",
            "kubernetes-client==1.34.3",
            "flux==2.8.8",
            "gitea==1.25.5",
        ),
    ),
    "real-node": Group(programs=(), conda=("kubernetes-node==1.34.3", "runc==1.4.1")),
    "lambda": Group(
        programs=("cargo-lambda", "node"),
        conda=(NODE,),
        pypi=("cargo-lambda==1.9.2",),
        npm=("fauxqs@2.8.0",),
    ),
    "aws": Group(
        programs=("sam", "moto_server"),
        pypi=("aws-sam-cli==1.170.0", "moto[server]==5.2.7"),
    ),
    # GitHub's published descriptions of its APIs, and what checks a request against them.
    "github-schemas": Group(
        programs=(),
        conda=(NODE,),
        npm=(
            "@octokit/openapi@24.0.0",
            "@octokit/graphql-schema@16.0.0",
            "graphql@16.12.0",
            "ajv@8.21.0",
            "ajv-formats@3.0.1",
        ),
    ),
    "lint": Group(programs=("ruff", "mypy"), pypi=("ruff==0.17.8", "mypy==2.5.0")),
    "workflows": Group(programs=("actionlint",), conda=("actionlint==1.7.12",)),
}

# Runs under the `rattler` group's Python, so that this script needs only the standard library.
CONDA_INSTALL = """
import asyncio, os, sys, rattler
async def main(prefix, cache, foreign, *specs):
    system = [
        rattler.GenericVirtualPackage(
            rattler.PackageName(name), rattler.Version(version), rattler.BuildString("0")
        )
        for name, version in [("__unix", "0"), ("__linux", "5.10"), ("__glibc", "2.34")]
    ]
    records = await rattler.solve(
        ["conda-forge"],
        specs,
        gateway=rattler.Gateway(cache_dir=cache),
        platforms=[foreign, "noarch"] if foreign else None,
        virtual_packages=system if foreign else rattler.VirtualPackage.detect(),
    )
    await rattler.install(records, prefix, cache_dir=cache, show_progress=False)
asyncio.run(main(*sys.argv[1:]))
# rattler's threads may still be calling into Python, which aborts if it is shutting down by then.
os._exit(0)
"""


def run(*command: str | Path, env: dict[str, str] | None = None) -> None:
    subprocess.run(command, check=True, stdout=sys.stderr, env=env)


@contextmanager
def locked(name: str) -> Iterator[None]:
    with (TOOLS / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def inputs(name: str) -> str:
    """All that decides what a group's folder holds."""
    script = hashlib.sha256(BUILDERS[name].read_bytes()).hexdigest() if name in BUILDERS else ""
    return repr(GROUPS[name]) + script


def is_installed(name: str) -> bool:
    group, stamp = GROUPS[name], TOOLS / name / "installed"
    return (
        stamp.exists()
        and stamp.read_text() == inputs(name)
        and all((TOOLS / "bin" / program).exists() for program in group.programs)
    )


def install_packages(group: Group, home: Path) -> None:
    if group.conda:
        ensure("rattler")
        python = TOOLS / "rattler/venv/bin/python"
        platform = PLATFORMS.get(home.name, "")
        run(python, "-c", CONDA_INSTALL, home / "conda", home / "cache", platform, *group.conda)
        shutil.rmtree(home / "cache")
    if group.pypi:
        run(sys.executable, "-m", "venv", home / "venv")
        pip = home / "venv/bin/pip"
        run(pip, "install", "--quiet", "--disable-pip-version-check", *group.pypi)
    if group.npm:
        path = f"{home / 'conda/bin'}{os.pathsep}{os.environ['PATH']}"
        quiet = ("--silent", "--no-audit", "--no-fund", "--ignore-scripts")
        npm = home / "conda/bin/npm"
        run(npm, "install", "--prefix", home, *quiet, *group.npm, env={**os.environ, "PATH": path})


def link_programs(group: Group, home: Path) -> None:
    for program in group.programs:
        (installed,) = home.glob(f"*/bin/{program}")
        link = TOOLS / "bin" / program
        link.unlink(missing_ok=True)
        link.symlink_to(".." / installed.relative_to(TOOLS))


def ensure(name: str) -> None:
    with locked(name):
        if is_installed(name):
            return
        group, home = GROUPS[name], TOOLS / name
        builder = BUILDERS.get(name)
        # It has said in one line what is wrong.
        if builder and subprocess.run((sys.executable, builder, "check"), check=False).returncode:
            sys.exit(1)
        print("Installing", ", ".join(group.conda + group.pypi + group.npm), file=sys.stderr)
        shutil.rmtree(home, ignore_errors=True)
        home.mkdir()
        install_packages(group, home)
        if builder:
            run(sys.executable, builder, "build", home)
        link_programs(group, home)
        # Written last, so that an interrupted install starts again.
        (home / "installed").write_text(inputs(name))


def group_of(wanted: str) -> str:
    for name, group in GROUPS.items():
        if wanted == name or wanted in group.programs:
            return name
    sys.exit(f"tools.py: no group or program is named {wanted}; groups: {', '.join(GROUPS)}")


def main(wanted: list[str]) -> None:
    if not wanted:
        sys.exit(__doc__)
    (TOOLS / "bin").mkdir(parents=True, exist_ok=True)
    if not SAM_SETTINGS.exists():
        SAM_SETTINGS.parent.mkdir(exist_ok=True)
        SAM_SETTINGS.write_text('{"lastVersionCheck": 4102444800.0, "telemetryEnabled": false}')
    for name in map(group_of, wanted):
        try:
            ensure(name)
        except subprocess.CalledProcessError:
            sys.exit(f"tools.py: could not install the {name} group; the cause is printed above")


if __name__ == "__main__":
    main(sys.argv[1:])
