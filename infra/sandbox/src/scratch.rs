//! Temporary folders, ports and a process group that never outlive this process.
//!
//! Destructors do not run for statics or after SIGKILL, so the cleaning is left to a small shell
//! process. It waits for the end of a pipe that only this process holds.

use std::hash::{BuildHasher, RandomState};
use std::net::{Ipv4Addr, TcpListener, UdpSocket};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::{LazyLock, Mutex};

use anyhow::{Context, Result, anyhow};
use tempfile::TempDir;

use crate::lock;

// A dying process may still add a file while the folder is being removed, hence the retries.
const CLEAN_UP: &str = r#"read -r _; kill -s KILL -- "-$1"
for _ in 1 2 3 4 5; do rm -rf "$2" && break; sleep 1; done"#;

struct Janitor {
    root: PathBuf,
    /// Leads the group that every child joins, so that the group exists from first to last.
    leader: Child,
    _cleaner: Child,
}

static JANITOR: LazyLock<std::io::Result<Janitor>> = LazyLock::new(|| {
    let shell = |script: &str| {
        let mut command = Command::new("/bin/sh");
        // A group of its own keeps it out of reach of Ctrl-C.
        command
            .args(["-c", script, "stanch-sandbox"])
            .process_group(0);
        command
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        command
    };
    let root = TempDir::with_prefix("stanch-sandbox-")?;
    let leader = shell("read -r _").spawn()?;
    let cleaner = shell(CLEAN_UP)
        .arg(leader.id().to_string())
        .arg(root.path())
        .spawn()?;
    Ok(Janitor {
        root: root.keep(),
        leader,
        _cleaner: cleaner,
    })
});

fn janitor() -> Result<&'static Janitor> {
    JANITOR
        .as_ref()
        .map_err(|error| anyhow!("could not set up the sandbox's folder: {error}"))
}

/// A new folder, removed when it is dropped or when this process ends in any way.
pub fn dir(name: &str) -> Result<TempDir> {
    Ok(TempDir::with_prefix_in(
        format!("{name}-"),
        &janitor()?.root,
    )?)
}

/// The process group that is killed when this process ends.
pub(crate) fn process_group() -> Result<i32> {
    Ok(janitor()?.leader.id().try_into()?)
}

/// A loopback port for a child to listen on.
///
/// It lies below the range that the kernel gives to outgoing connections, and holding the UDP
/// port of the same number keeps other sandboxes from choosing it before the child binds it.
pub fn free_port() -> Result<u16> {
    static CLAIMS: Mutex<Vec<UdpSocket>> = Mutex::new(Vec::new());
    let random = RandomState::new();
    let (port, claim) = (0..1000)
        .find_map(|attempt| {
            let port = u16::try_from(12_000 + random.hash_one(attempt) % 20_000).ok()?;
            let claim = UdpSocket::bind((Ipv4Addr::LOCALHOST, port)).ok()?;
            TcpListener::bind((Ipv4Addr::LOCALHOST, port)).ok()?;
            Some((port, claim))
        })
        .context("no loopback port is free")?;
    lock(&CLAIMS).push(claim);
    Ok(port)
}
