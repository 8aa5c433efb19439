"""Makes the real node's virtual machine out of Debian's packages, without installing them.

tools.py runs this for its `real-node` group.
Usage: machine.py check | machine.py build HOME   where HOME/conda holds the kubelet and runc.
"""

from __future__ import annotations

import os
import platform
import re
import shutil
import subprocess
import sys
from pathlib import Path

SUITE = "trixie"
# Debian drops a version when it publishes a fix, so only the upstream series can be pinned.
HOST_PACKAGES = {
    "qemu-system-x86": "1:10.0.*",
    "qemu-utils": "1:10.0.*",
    "docker-registry": "2.8.*",
    "socat": "1.8.*",
    "e2fsprogs": "1.47.*",
    "kmod": "34*",
}
GUEST_PACKAGES = {
    "containerd": "1.7.*",
    "containernetworking-plugins": "1.1.*",
    "busybox-static": "1:1.37.*",
    "iptables": "1.8.*",
    "mount": "2.41*",
    "kmod": "34*",
    "dbus-daemon": "1.16.*",
    "dbus-system-bus-common": "1.16.*",
    "elogind": "255.*",
}
KERNEL = {"linux-image-cloud-amd64": "6.12.*"}
HOST_PROGRAMS = (
    "bin/qemu-system-x86_64",
    "bin/qemu-img",
    "bin/docker-registry",
    "bin/socat",
    "sbin/mkfs.ext4",
    "sbin/depmod",
)

KEYRING = Path("/usr/share/keyrings/debian-archive-keyring.gpg")
MIRROR_VARIABLE = "STANCH_DEBIAN_MIRROR"
DEBIAN_SUITES = {"bullseye", "bookworm", "trixie", "forky", "sid", "stable", "testing", "unstable"}
GIB = 1 << 30
DISK_NEEDED = 4 * GIB

# The first stage of a boot. The kernel has ext4 built in, but not the disk's driver.
INIT = """#!/busybox sh
/busybox mount -t devtmpfs dev /dev
/busybox insmod /virtio_blk.ko.xz
/busybox mount -t ext4 /dev/vda /root
/busybox tar -xf /dev/vdb -C /root
exec /busybox switch_root /root /sbin/init
"""


def output(*command: str | Path, cwd: Path | None = None, stdin: str = "") -> str:
    environment = {**os.environ, "LC_ALL": "C"}
    done = subprocess.run(
        command, cwd=cwd, env=environment, input=stdin, text=True, capture_output=True, check=False
    )
    if done.returncode:
        sys.exit(f"{Path(command[0]).name} failed:\n{done.stdout}{done.stderr}")
    return done.stdout


def mirror() -> str | None:
    """The Debian mirror that the host's own apt uses. This needs no package lists."""
    if chosen := os.environ.get(MIRROR_VARIABLE):
        return chosen
    fields = "--format=$(REPO_URI) $(RELEASE) $(COMPONENT)"
    for line in output("apt-get", "indextargets", "--no-release-info", fields).splitlines():
        uri, *place = line.split()
        if place[1:] == ["main"] and place[0] in DEBIAN_SUITES:
            return uri
    return None


def lacking() -> str | None:
    """The first thing that this host lacks in order to build the machine."""
    if (platform.system(), platform.machine()) != ("Linux", "x86_64"):
        return f"x86-64 Linux, and this is {platform.machine()} {platform.system()}"
    for program in ("apt-get", "dpkg-deb"):
        if not shutil.which(program):
            return f"{program} to fetch Debian's packages, and it is not on PATH"
    for program in ("strip", "ldd"):
        if not shutil.which(program):
            return f"{program} to make Stanch's image, and it is not on PATH"
    if not KEYRING.exists():
        return "Debian's signing keys: install the package debian-archive-keyring"
    if not mirror():
        return f"a Debian mirror, and apt's sources name none: set {MIRROR_VARIABLE} to its URL"
    free = shutil.disk_usage(Path(__file__).resolve().parents[2] / ".tools").free
    if free < DISK_NEEDED:
        return f"{DISK_NEEDED // GIB} GiB of disk under .tools, and {free / GIB:.1f} GiB are free"
    return None


class Apt:
    """The host's apt, with its network settings but with sources and state of its own."""

    def __init__(self, state: Path) -> None:
        self.state = state
        for folder in ("lists/partial", "archives/partial", "empty"):
            (state / folder).mkdir(parents=True)
        (state / "status").touch()
        options = f"arch=amd64 target=Packages signed-by={KEYRING}"
        (state / "sources.list").write_text(f"deb [{options}] {mirror()} {SUITE} main\n")
        # The host's hooks would refresh the host's own caches.
        (state / "apt.conf").write_text(f"""
            #clear APT::Update;
            #clear APT::Default-Release;
            #clear DPkg;
            Dir::State "{state}";
            Dir::State::status "{state}/status";
            Dir::Cache "{state}";
            Dir::Log "{state}";
            Dir::Etc::sourcelist "{state}/sources.list";
            Dir::Etc::sourceparts "{state}/empty";
            Dir::Etc::preferences "{state}/status";
            Dir::Etc::preferencesparts "{state}/empty";
            APT::Install-Recommends "false";
            Acquire::Retries "3";
        """)
        self.get("update", "--error-on=any")

    def get(self, *arguments: str, cwd: Path | None = None) -> str:
        return output("apt-get", "-c", self.state / "apt.conf", *arguments, cwd=cwd)

    def needed_by(self, pins: dict[str, str]) -> list[str]:
        """These packages and all that they depend on."""
        plan = self.get("--simulate", "satisfy", *pins)
        names = re.findall(r"^Inst (\S+)", plan, re.MULTILINE)
        return [f"{name}={pins[name]}" if name in pins else name for name in names]

    def unpack(self, packages: list[str], root: Path) -> None:
        downloads = self.state / root.name
        downloads.mkdir()
        self.get("download", *packages, cwd=downloads)
        for folder in ("bin", "sbin", "lib", "lib64"):
            (root / "usr" / folder).mkdir(parents=True)
            (root / folder).symlink_to(f"usr/{folder}")
        for package in sorted(downloads.iterdir()):
            output("dpkg-deb", "--extract", package, root)
        for unread in ("doc", "man", "locale"):
            shutil.rmtree(root / "usr/share" / unread, ignore_errors=True)


def write_launchers(home: Path) -> None:
    """Scripts that run the host's programs on Debian's libraries, whatever the host has."""
    (home / "bin").mkdir()
    for program in HOST_PROGRAMS:
        launcher = home / "bin" / Path(program).name
        launcher.write_text(f"""#!/bin/sh
usr="${{0%/*}}/../host/usr"
lib="$usr/lib/x86_64-linux-gnu"
export QEMU_MODULE_DIR="$lib/qemu" MKE2FS_CONFIG="$usr/../etc/mke2fs.conf"
exec "$lib/ld-linux-x86-64.so.2" --library-path "$lib" "$usr/{program}" "$@"
""")
        launcher.chmod(0o755)


def complete_guest(home: Path, guest: Path) -> None:
    """Does what the packages' install scripts would, and adds conda's programs."""
    for folder in ("dev", "proc", "sys", "run", "tmp", "root", "var/log"):
        (guest / folder).mkdir(parents=True, exist_ok=True)
    for program in ("kubelet", "runc"):
        (guest / "usr/sbin" / program).unlink(missing_ok=True)
        shutil.copy(home / "conda/bin" / program, guest / "usr/bin")
    (guest / "usr/sbin/iptables").symlink_to("iptables-nft")
    for applet in output(guest / "usr/bin/busybox", "--list-full").split():
        name = Path(applet).name
        if not any(os.path.lexists(guest / folder / name) for folder in ("bin", "sbin")):
            (guest / applet).symlink_to("/usr/bin/busybox")
    # Files belong to whoever unpacked them, so set-user-ID would take root's rights away.
    output("chmod", "-R", "ug-s", guest)


def write_initramfs(home: Path, guest: Path, modules: Path) -> None:
    stage, busybox = home / "apt/initramfs", guest / "usr/bin/busybox"
    for folder in ("dev", "root"):
        (stage / folder).mkdir(parents=True)
    shutil.copy(busybox, stage)
    shutil.copy(modules / "kernel/drivers/block/virtio_blk.ko.xz", stage)
    (stage / "init").write_text(INIT)
    (stage / "init").chmod(0o755)
    names = "".join(f"{path.name}\n" for path in stage.iterdir())
    output(busybox, "cpio", "-o", "-H", "newc", "-F", home / "initramfs", cwd=stage, stdin=names)


def build(home: Path) -> None:
    print(f"Unpacking QEMU, a kernel and containerd from Debian {SUITE}", file=sys.stderr)
    apt, guest = Apt(home / "apt"), home / "guest"
    apt.unpack(apt.needed_by(HOST_PACKAGES), home / "host")
    write_launchers(home)
    # The kernel's other dependencies only make an initramfs.
    kernel = [name for name in apt.needed_by(KERNEL) if name.startswith("linux-image-")]
    apt.unpack(apt.needed_by(GUEST_PACKAGES) + kernel, guest)
    (modules,) = (guest / "usr/lib/modules").iterdir()
    output(home / "bin/depmod", "--basedir", guest, modules.name)
    complete_guest(home, guest)
    write_initramfs(home, guest, modules)
    (guest / f"boot/vmlinuz-{modules.name}").rename(home / "kernel")
    shutil.copy(guest / "usr/bin/busybox", home)
    output(home / "bin/mkfs.ext4", "-q", "-d", guest, home / "disk.img", "12G")
    for spent in (guest, apt.state, home / "conda"):
        shutil.rmtree(spent)


def main(arguments: list[str]) -> None:
    if arguments == ["check"]:
        if missing := lacking():
            sys.exit(f"The real node needs {missing}.")
    elif arguments[:-1] == ["build"]:
        build(Path(arguments[-1]))
    else:
        sys.exit(__doc__)


if __name__ == "__main__":
    main(sys.argv[1:])
