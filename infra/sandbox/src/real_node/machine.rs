//! QEMU, with a throw-away overlay on the disk that `machine.py` has built.

use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use super::{HOST_ADDRESS, NODE_ADDRESS, Options};
use crate::process::{Process, command, run};
use crate::{scratch, within, workspace};

/// QEMU's cache of translated code, and the control plane.
const OVERHEAD_MIB: u64 = 1536;
/// Where the guest's inittab serves a shell.
const GUEST_SHELL_PORT: u16 = 23;

pub struct Machine {
    pub qemu: Process,
    pub shell_port: u16,
    _dir: TempDir,
}

/// A file of the `real-node` tool group.
pub fn part(path: &str) -> PathBuf {
    workspace().join(".tools/real-node").join(path)
}

pub fn check_memory(guest_mib: u64) -> Result<()> {
    let info = std::fs::read_to_string("/proc/meminfo")?;
    let kib = info.lines().find_map(|line| {
        let amount = line.strip_prefix("MemAvailable:")?.strip_suffix("kB")?;
        amount.trim().parse::<u64>().ok()
    });
    let available = kib.context("/proc/meminfo has no MemAvailable")? / 1024;
    let needed = guest_mib.saturating_add(OVERHEAD_MIB);
    ensure!(
        available >= needed,
        "The real node needs {needed} MiB of memory, and {available} MiB are available."
    );
    Ok(())
}

impl Machine {
    /// `files` is a tar archive that every boot unpacks over the root. Each of `forwards` leads
    /// from a port at [`HOST_ADDRESS`] to one on loopback.
    pub async fn start(
        options: &Options,
        files: &[u8],
        forwards: &[(u16, u16)],
        kubelet_port: u16,
    ) -> Result<Self> {
        let dir = scratch::dir("machine")?;
        std::fs::write(dir.path().join("files.tar"), files)?;
        // Through this link, no path in QEMU's options can hold a comma or a space.
        std::os::unix::fs::symlink(part(""), dir.path().join("parts"))?;
        let mut overlay = command(part("bin/qemu-img"))?;
        overlay.current_dir(&dir);
        overlay.args("create -f qcow2 -F raw -b parts/disk.img overlay.qcow2".split(' '));
        run(overlay).await?;

        let shell_port = scratch::free_port()?;
        let inward = [(shell_port, GUEST_SHELL_PORT), (kubelet_port, kubelet_port)];
        let mut qemu = qemu(options)?;
        qemu.current_dir(&dir);
        qemu.args(["-netdev", &network(&inward, forwards)]);
        Ok(Self {
            qemu: Process::spawn(qemu)?,
            shell_port,
            _dir: dir,
        })
    }

    pub fn cut_power(&mut self) {
        self.qemu.kill();
    }

    pub fn power_on(&mut self) -> Result<()> {
        ensure!(self.qemu.exit_status().is_some(), "the machine is on");
        self.qemu.restart()
    }

    pub async fn stopped(&mut self, limit: Duration) -> Result<()> {
        let status = within(limit, "the machine is off", || {
            std::future::ready(self.qemu.exit_status().context("it still runs"))
        });
        let status = status.await?;
        ensure!(status.success(), "QEMU ended with {status}");
        Ok(())
    }
}

fn qemu(options: &Options) -> Result<Command> {
    let mut qemu = command(part("bin/qemu-system-x86_64"))?;
    qemu.args(["-nodefaults", "-no-user-config", "-no-reboot"]);
    for option in [
        ["-L", "parts/host/usr/share/qemu"],
        ["-L", "parts/host/usr/share/seabios"],
        // Emulation needs no rights, and also works where the host is itself a virtual machine.
        ["-accel", "tcg,tb-size=512"],
        [
            "-cpu",
            "qemu64,+aes,+pclmulqdq,+ssse3,+sse4.1,+sse4.2,+popcnt",
        ],
        ["-smp", &options.cpus.to_string()],
        ["-m", &options.memory_mib.to_string()],
        ["-display", "none"],
        ["-serial", "stdio"],
        ["-kernel", "parts/kernel"],
        ["-initrd", "parts/initramfs"],
        ["-append", "console=ttyS0 quiet mitigations=off panic=-1"],
        ["-drive", "file=overlay.qcow2,if=virtio,cache=unsafe"],
        ["-drive", "file=files.tar,if=virtio,format=raw,readonly=on"],
        ["-device", "virtio-net-pci,netdev=net,romfile="],
    ] {
        qemu.args(option);
    }
    Ok(qemu)
}

/// With `restrict`, the guest reaches nothing but the ports that are listed.
fn network(inward: &[(u16, u16)], outward: &[(u16, u16)]) -> String {
    let mut settings = vec!["user,id=net,restrict=on,ipv6=off,net=10.0.0.0/24".to_owned()];
    for (host, guest) in inward {
        settings.push(format!(
            "hostfwd=tcp:127.0.0.1:{host}-{NODE_ADDRESS}:{guest}"
        ));
    }
    // QEMU's own forwarding would share one connection among all callers.
    for (guest, host) in outward {
        let relay =
            format!("parts/bin/socat -lf /dev/null -b 65536 - TCP:127.0.0.1:{host},,nodelay");
        settings.push(format!("guestfwd=tcp:{HOST_ADDRESS}:{guest}-cmd:{relay}"));
    }
    settings.join(",")
}
