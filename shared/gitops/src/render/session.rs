//! What the renders of one plan share: a scratch folder, fetched files and earlier results.

use std::{
    collections::{BTreeMap, HashMap},
    fs, io,
    os::unix::fs::symlink,
    sync::Arc,
};

use tempfile::TempDir;
use tokio::runtime::Handle;

use super::{
    process::{self, Renderer},
    trail::Trail,
};
use crate::{
    checkout::{Checkout, Content, Resolved, join},
    error::{Error, Result},
    object::Object,
    options::Options,
    remote::Fetcher,
};

/// Fetched and unpacked trees appear below this folder, each in one of its own.
const MOUNTS: &str = ".stanch-remote/";

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Staged {
    File(Content),
    Link(String),
}

/// One run of a renderer and everything that it may read.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Job {
    pub renderer: Renderer,
    pub arguments: Vec<String>,
    pub files: BTreeMap<String, Staged>,
}

pub(crate) struct Session<'a> {
    pub checkout: &'a Checkout,
    pub options: &'a Options,
    pub(super) fetcher: Fetcher<'a>,
    pub(super) outputs: HashMap<Job, Arc<str>>,
    /// Most documents are the same in every render, so each is parsed once.
    pub(super) parsed: HashMap<String, Vec<Object>>,
    /// Otherwise only what the unchanged checkout renders is kept.
    pub keeps_every_output: bool,
    pub(super) trail: Option<Trail>,
    mounts: Vec<(String, Checkout)>,
    scratch: TempDir,
    written: HashMap<String, Staged>,
}

impl<'a> Session<'a> {
    pub fn new(checkout: &'a Checkout, options: &'a Options, runtime: Handle) -> Result<Self> {
        let scratch = TempDir::with_prefix("stanch-render-")
            .map_err(|cause| Error::io("make a scratch folder", cause))?;
        Ok(Self {
            checkout,
            options,
            fetcher: Fetcher::new(options, runtime),
            outputs: HashMap::new(),
            parsed: HashMap::new(),
            keeps_every_output: false,
            trail: None,
            mounts: Vec::new(),
            scratch,
            written: HashMap::new(),
        })
    }

    /// A session that knows what this one does, and can render at the same time.
    pub fn fork<'f>(&self, options: &'f Options) -> Result<Session<'f>>
    where
        'a: 'f,
    {
        Ok(Session {
            outputs: self.outputs.clone(),

            mounts: self.mounts.clone(),
            ..Session::new(self.checkout, options, Handle::current())?
        })
    }

    pub fn absorb(&mut self, fork: Session) {
        self.outputs.extend(fork.outputs);
        self.parsed.extend(fork.parsed);
    }

    /// The folder that holds the tree called `name`, which is fetched the first time.
    pub(super) fn mount(
        &mut self,
        name: &str,
        fetch: impl FnOnce(&Fetcher) -> Result<Checkout>,
    ) -> Result<String> {
        let known = self.mounts.iter().position(|(own, _)| own == name);
        if known.is_none() {
            self.mounts.push((name.to_owned(), fetch(&self.fetcher)?));
            let limit = crate::checkout::MAX_ARCHIVE_BYTES;
            if self
                .mounts
                .iter()
                .map(|(_, tree)| tree.bytes_in_memory())
                .sum::<u64>()
                > limit
            {
                self.mounts.pop();
                let message = format!(
                    "the root's charts and remote bases unpack to more than {} MiB in all",
                    limit >> 20
                );
                return Err(crate::Reason::LimitExceeded.because(message));
            }
        }
        Ok(format!(
            "{MOUNTS}{}",
            known.unwrap_or(self.mounts.len() - 1)
        ))
    }

    fn mount_of<'p>(&self, path: &'p str) -> Option<(&(String, Checkout), &'p str, &'p str)> {
        let rest = path.strip_prefix(MOUNTS)?;
        let (number, inner) = rest.split_once('/').unwrap_or((rest, ""));
        let mount = self.mounts.get(number.parse::<usize>().ok()?)?;
        Some((mount, &path[..MOUNTS.len() + number.len()], inner))
    }

    /// The tree that holds a path, the folder that it appears at, and the path inside it.
    pub(super) fn tree<'p>(&self, path: &'p str) -> (&Checkout, &'p str, &'p str) {
        match self.mount_of(path) {
            Some(((_, tree), top, inner)) => (tree, top, inner),
            None => (self.checkout, "", path),
        }
    }

    /// Whether a path is in a fetched tree or a packed chart, and so cannot be edited.
    pub fn is_remote(&self, path: &str) -> bool {
        self.mount_of(path).is_some()
    }

    pub fn describe(&self, path: &str) -> String {
        match self.mount_of(path) {
            Some(((name, _), _, inner)) => format!("{inner} in {name}"),
            None => path.to_owned(),
        }
    }

    pub fn file(&self, path: &str) -> Result<Option<Content>> {
        let (tree, _, inner) = self.tree(path);
        tree.file(inner)
    }

    /// `None` if the file is missing or not UTF-8.
    pub fn text(&self, path: &str) -> Option<String> {
        String::from_utf8(self.file(path).ok()??.to_vec()).ok()
    }

    /// A reference cannot leave the tree that it is made in.
    pub(super) fn resolve(&self, folder: &str, reference: &str) -> Result<Resolved> {
        let (tree, top, inner) = self.tree(folder);
        let Resolved { path, links } = tree.resolve(inner, reference)?;
        let whole = |path: &str| join(top, path).trim_end_matches('/').to_owned();
        let links = links
            .iter()
            .map(|(link, target)| (whole(link), whole(target)));
        Ok(Resolved {
            path: whole(&path),
            links: links.collect(),
        })
    }

    pub(super) fn run(&mut self, job: &Job) -> Result<Arc<str>> {
        for (path, staged) in &job.files {
            self.write(path, staged)
                .map_err(|cause| Error::io(&format!("copy {path} to the scratch folder"), cause))?;
        }
        let folder = self.scratch.path().join("repo");
        process::run(
            job.renderer,
            &job.arguments,
            &folder,
            self.scratch.path(),
            self.options,
        )
        .map(Arc::from)
    }

    fn write(&mut self, path: &str, staged: &Staged) -> io::Result<()> {
        let known = self.written.get(path);
        if known == Some(staged) {
            return Ok(());
        }
        let repo = self.scratch.path().join("repo");
        let on_disk = repo.join(path);
        if known.is_some() {
            fs::remove_file(&on_disk)?;
        } else if let Some(folder) = on_disk.parent() {
            fs::create_dir_all(folder)?;
        }
        match staged {
            Staged::File(content) => fs::write(on_disk, content)?,
            Staged::Link(target) => symlink(repo.join(target), on_disk)?,
        }
        self.written.insert(path.to_owned(), staged.clone());
        Ok(())
    }
}
