//! Container images made of local files, with no container engine.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result};
use serde_json::{Value, json};
use tar::{EntryType, Header};
use tokio::sync::OnceCell;

use super::machine::part;
use crate::process::{command, run};
use crate::scratch;

#[derive(Clone)]
enum Entry {
    Folder { mode: u32 },
    File { mode: u32, content: Vec<u8> },
    Link { target: String },
}

/// Files that all belong to root, with the folders above them.
#[derive(Clone, Default)]
pub(super) struct Layer(BTreeMap<String, Entry>);

impl Layer {
    fn add(&mut self, path: &str, entry: Entry) {
        let path = path.trim_start_matches('/');
        for (end, _) in path.match_indices('/') {
            let folder = self.0.entry(path[..end].to_owned());
            folder.or_insert(Entry::Folder { mode: 0o755 });
        }
        self.0.insert(path.to_owned(), entry);
    }

    pub fn file(&mut self, path: &str, content: impl Into<Vec<u8>>) {
        let (mode, content) = (0o644, content.into());
        self.add(path, Entry::File { mode, content });
    }

    pub fn archive(&self) -> Result<Vec<u8>> {
        let mut archive = tar::Builder::new(Vec::new());
        for (path, entry) in &self.0 {
            let (kind, mode, content) = match entry {
                Entry::Folder { mode } => (EntryType::Directory, *mode, &[][..]),
                Entry::File { mode, content } => (EntryType::Regular, *mode, &content[..]),
                Entry::Link { .. } => (EntryType::Symlink, 0o777, &[][..]),
            };
            let mut header = Header::new_gnu();
            header.set_entry_type(kind);
            header.set_mode(mode);
            header.set_uid(0);
            header.set_gid(0);
            header.set_size(content.len().try_into()?);
            if let Entry::Link { target } = entry {
                header.set_link_name(target)?;
            }
            archive.append_data(&mut header, path, content)?;
        }
        Ok(archive.into_inner()?)
    }
}

/// An image of one layer, for [`super::Registry::push`].
#[derive(Clone)]
pub struct Image {
    pub(super) layer: Layer,
    architecture: String,
    user: String,
    entrypoint: Vec<String>,
}

impl Image {
    /// An image for amd64 that runs as root, and holds only `/tmp`.
    pub fn empty() -> Self {
        let mut layer = Layer::default();
        layer.add("tmp", Entry::Folder { mode: 0o1777 });
        Self {
            layer,
            architecture: "amd64".into(),
            user: String::new(),
            entrypoint: Vec::new(),
        }
    }

    /// The test program `app` and BusyBox. Without a command, it runs until it is told to stop.
    pub async fn app() -> Result<Self> {
        static APP: OnceCell<Image> = OnceCell::const_new();
        let build = async || {
            let mut image = Self::empty()
                .program("/bin/busybox", std::fs::read(part("busybox"))?)
                .program("/bin/app", compile_app().await?)
                .file(
                    "/etc/passwd",
                    "root:x:0:0::/:/bin/sh\nnobody:x:65534:65534::/:/bin/sh\n",
                )
                .file("/etc/group", "root:x:0:\nnobody:x:65534:\n")
                .entrypoint(&["/bin/app"]);
            let mut applets = command(part("busybox"))?;
            applets.arg("--list");
            for applet in run(applets).await?.lines().filter(|it| *it != "busybox") {
                let target = "busybox".into();
                image
                    .layer
                    .add(&format!("bin/{applet}"), Entry::Link { target });
            }
            anyhow::Ok(image)
        };
        APP.get_or_try_init(build).await.cloned()
    }

    /// [`Self::app`], with an `app` that is marked as an Arm program, so the kernel refuses it.
    /// The image still says amd64, as one does that was built with the wrong compiler.
    pub async fn app_for_arm() -> Result<Self> {
        const ELF_MACHINE: usize = 18;
        const AARCH64: u8 = 183;
        let mut image = Self::app().await?;
        if let Some(Entry::File { content, .. }) = image.layer.0.get_mut("bin/app") {
            content[ELF_MACHINE] = AARCH64;
        }
        Ok(image)
    }

    pub fn file(mut self, path: &str, content: impl Into<Vec<u8>>) -> Self {
        self.layer.file(path, content);
        self
    }

    /// Adds a file that may be run.
    pub fn program(mut self, path: &str, content: impl Into<Vec<u8>>) -> Self {
        let (mode, content) = (0o755, content.into());
        self.layer.add(path, Entry::File { mode, content });
        self
    }

    /// Adds the loader and the shared libraries that a program needs, from this host.
    pub async fn libraries_of(mut self, program: &Path) -> Result<Self> {
        let mut ldd = command("ldd")?;
        ldd.arg(program);
        let listing = run(ldd).await?;
        for path in listing.split_whitespace().filter(|it| it.starts_with('/')) {
            self = self.program(path, std::fs::read(path)?);
        }
        Ok(self)
    }

    pub fn entrypoint(mut self, command: &[&str]) -> Self {
        self.entrypoint = command.iter().map(|&word| word.to_owned()).collect();
        self
    }

    /// As a Dockerfile's `USER`.
    pub fn user(mut self, user: &str) -> Self {
        self.user = user.into();
        self
    }

    /// What the image says that it is for, such as `arm64`.
    pub fn architecture(mut self, architecture: &str) -> Self {
        self.architecture = architecture.into();
        self
    }

    pub(super) fn config(&self, layer_digest: &str) -> Value {
        json!({
            "os": "linux",
            "architecture": self.architecture,
            "config": {
                "User": self.user,
                "Entrypoint": self.entrypoint,
                "Env": ["PATH=/usr/local/bin:/usr/bin:/bin"],
            },
            "rootfs": {"type": "layers", "diff_ids": [layer_digest]},
        })
    }
}

/// Cargo cannot link one target of a workspace statically, so this calls the compiler itself.
async fn compile_app() -> Result<Vec<u8>> {
    let dir = scratch::dir("app")?;
    let (source, program) = (dir.path().join("app.rs"), dir.path().join("app"));
    std::fs::write(&source, include_str!("../../examples/app.rs"))?;
    // It keeps this process's environment, in which rustup finds the toolchain.
    let mut rustc = Command::new("rustc");
    rustc
        .stdin(Stdio::null())
        .arg(source)
        .arg("-o")
        .arg(&program);
    rustc.args([
        "--edition=2024",
        "-O",
        "-Cstrip=symbols",
        "-Ctarget-feature=+crt-static",
    ]);
    let compiled = run(rustc).await;
    compiled.context("the real node needs rustc and a static C library for its test program")?;
    Ok(std::fs::read(program)?)
}
