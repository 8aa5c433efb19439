//! Where the pinned tools and the workspace's own binaries are.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

/// The root of the checkout that this crate was built from.
pub fn workspace() -> &'static Path {
    let manifest = Path::new(env!("CARGO_MANIFEST_DIR"));
    manifest.ancestors().nth(2).unwrap_or(manifest)
}

/// The path of a program in `.tools/bin`, installed first if it is missing.
pub fn tool(name: &str) -> Result<PathBuf> {
    let path = workspace().join(".tools/bin").join(name);
    if !path.exists() {
        install(name)?;
    }
    Ok(path)
}

/// Installs a group or a program, unless it is there and up to date.
pub(crate) fn install(name: &str) -> Result<()> {
    let status = Command::new("python3")
        .arg(workspace().join("infra/sandbox/tools.py"))
        .arg(name)
        .status()
        .context("could not run python3, which installs the sandbox's tools")?;
    ensure!(status.success(), "could not install {name}");
    Ok(())
}

/// The path of one of the workspace's binaries, from the same profile as the caller.
pub fn binary(name: &str) -> Result<PathBuf> {
    let target = std::env::var_os("CARGO_TARGET_DIR").unwrap_or_else(|| "target".into());
    let profile = if cfg!(debug_assertions) {
        "debug"
    } else {
        "release"
    };
    let path = workspace().join(target).join(profile).join(name);
    ensure!(
        path.exists(),
        "{} is not built: run `cargo build --workspace`",
        path.display()
    );
    Ok(path)
}
