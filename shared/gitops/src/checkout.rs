//! A repository's files at one commit. Paths are relative, with `/`, and the top is `""`.

use std::{
    collections::BTreeMap,
    fmt, fs,
    io::{self, Read},
    path::{Path, PathBuf},
    sync::{Arc, OnceLock},
};

use flate2::read::GzDecoder;
use tar::EntryType;
use walkdir::WalkDir;

use crate::{
    error::{Error, Reason, Result, blocking},
    graph::Graph,
};

const MAX_FILES: usize = 200_000;
const MAX_FILE_BYTES: u64 = 16 << 20;
pub(crate) const MAX_ARCHIVE_BYTES: u64 = 256 << 20;
const MAX_LINKS_IN_A_PATH: usize = 40;

pub(crate) type Content = Arc<[u8]>;

/// Read-only, and cheap to clone and to share between plans.
#[derive(Clone)]
pub struct Checkout(Arc<Inner>);

struct Inner {
    /// Where `Entry::OnDisk` files are.
    folder: PathBuf,
    entries: BTreeMap<String, Entry>,
    graph: OnceLock<Graph>,
}

enum Entry {
    OnDisk,
    InMemory(Content),
    TooLarge,
    Link(String),
}

/// A path with its symbolic links followed.
#[derive(Default)]
pub(crate) struct Resolved {
    pub path: String,
    /// Each link on the way, and the real path that it stands for.
    pub links: Vec<(String, String)>,
}

impl fmt::Debug for Checkout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Checkout of {} files", self.0.entries.len())
    }
}

impl Checkout {
    /// Reads a Git host's `.tar.gz` archive, which has one top folder, into memory.
    pub async fn unpack(archive: impl AsRef<[u8]> + Send + 'static) -> Result<Self> {
        blocking(move || Self::from_archive(archive.as_ref())).await
    }

    /// Lists a folder. Its files are read when needed, and never written.
    pub async fn open(folder: impl Into<PathBuf>) -> Result<Self> {
        let folder = folder.into();
        blocking(move || Self::from_folder(folder)).await
    }

    fn new(folder: PathBuf, entries: BTreeMap<String, Entry>) -> Self {
        let graph = OnceLock::new();
        Self(Arc::new(Inner {
            folder,
            entries,
            graph,
        }))
    }

    pub(crate) fn bytes_in_memory(&self) -> u64 {
        let sizes = self.0.entries.values().map(|entry| match entry {
            Entry::InMemory(content) => content.len() as u64,
            _ => 0,
        });
        sizes.sum()
    }

    pub(crate) fn of_one_file(name: &str, content: Content) -> Self {
        Self::new(
            PathBuf::new(),
            [(name.to_owned(), Entry::InMemory(content))].into(),
        )
    }

    fn from_folder(folder: PathBuf) -> Result<Self> {
        let failed =
            |cause: &dyn fmt::Display| Error::io(&format!("read {}", folder.display()), cause);
        fs::read_dir(&folder).map_err(|cause| failed(&cause))?;
        let mut entries = BTreeMap::new();
        let walk = WalkDir::new(&folder).min_depth(1).into_iter();
        for found in walk.filter_entry(|entry| entry.file_name() != ".git") {
            let found = found.map_err(|cause| failed(&cause))?;
            let relative = found.path().strip_prefix(&folder).ok();
            let Some(path) = relative.and_then(Path::to_str) else {
                continue;
            };
            if found.file_type().is_symlink() {
                let target = fs::read_link(found.path()).map_err(|cause| failed(&cause))?;
                entries.insert(
                    path.to_owned(),
                    Entry::Link(target.to_string_lossy().into()),
                );
            } else if found.file_type().is_file() {
                entries.insert(path.to_owned(), Entry::OnDisk);
            }
            check_count(entries.len())?;
        }
        Ok(Self::new(folder, entries))
    }

    pub(crate) fn from_archive(archive: &[u8]) -> Result<Self> {
        let mut stream = GzDecoder::new(archive).take(MAX_ARCHIVE_BYTES);
        let entries = read_archive(&mut stream);
        // Reading on to the end checks gzip's checksum, which shows a download that was cut short.
        let entries = entries.and_then(|entries| {
            io::copy(&mut stream, &mut io::sink()).map_err(unreadable_archive)?;
            Ok(entries)
        });
        if stream.limit() == 0 {
            return Err(Reason::LimitExceeded.because(format!(
                "the archive unpacks to more than {} MiB",
                MAX_ARCHIVE_BYTES >> 20
            )));
        }
        Ok(Self::new(PathBuf::new(), entries?))
    }

    pub(crate) fn graph(&self) -> &Graph {
        self.0.graph.get_or_init(|| Graph::scan(self))
    }

    /// The URLs of the clone's Git remotes, if it is a clone.
    pub(crate) fn remotes(&self) -> Vec<String> {
        let config = fs::read_to_string(self.0.folder.join(".git/config")).unwrap_or_default();
        let settings = config.lines().filter_map(|line| line.split_once('='));
        let urls = settings.filter(|(key, _)| key.trim() == "url");
        urls.map(|(_, url)| url.trim().to_owned()).collect()
    }

    /// The content of a file, or `None` if there is no regular file at exactly that path.
    pub fn file(&self, path: &str) -> Result<Option<Arc<[u8]>>> {
        let too_large = || {
            let message = format!("{path} is larger than {} MiB", MAX_FILE_BYTES >> 20);
            Reason::LimitExceeded.because(message).in_file(path)
        };
        match self.0.entries.get(path) {
            None | Some(Entry::Link(_)) => Ok(None),
            Some(Entry::TooLarge) => Err(too_large()),
            Some(Entry::InMemory(content)) => Ok(Some(content.clone())),
            Some(Entry::OnDisk) => {
                let failed = |cause| Error::io(&format!("read {path}"), cause);
                let on_disk = self.0.folder.join(path);
                if fs::metadata(&on_disk).map_err(failed)?.len() > MAX_FILE_BYTES {
                    return Err(too_large());
                }
                Ok(Some(fs::read(on_disk).map_err(failed)?.into()))
            }
        }
    }

    /// Whether there is a file or a link at the path.
    pub(crate) fn has(&self, path: &str) -> bool {
        self.0.entries.contains_key(path)
    }

    pub(crate) fn is_folder(&self, path: &str) -> bool {
        self.under(path).next().is_some()
    }

    /// Every file and link at any depth below a folder, in order.
    pub(crate) fn under(&self, folder: &str) -> impl Iterator<Item = &str> + use<'_> {
        let prefix = join(folder, "");
        let from = self.0.entries.range(prefix.clone()..);
        from.map(|(path, _)| path.as_str())
            .take_while(move |path| path.starts_with(&prefix))
    }

    /// Follows a reference made in `folder`, and refuses one that leaves the checkout.
    pub(crate) fn resolve(&self, folder: &str, reference: &str) -> Result<Resolved> {
        let leaves = || {
            Reason::LeavesCheckout.because(format!(
                "{reference} leads out of the repository, or through more than \
                 {MAX_LINKS_IN_A_PATH} links; refer only to files inside it"
            ))
        };
        // Like the renderers, take out `..` before looking at links.
        let cleaned = clean(&join(folder, reference)).filter(|_| !reference.starts_with('/'));
        let mut resolved = Resolved::default();
        let mut links_left = MAX_LINKS_IN_A_PATH;
        resolved.path = cleaned
            .and_then(|path| self.follow(&path, &mut resolved.links, &mut links_left))
            .ok_or_else(leaves)?;
        Ok(resolved)
    }

    fn follow(
        &self,
        path: &str,
        links: &mut Vec<(String, String)>,
        left: &mut usize,
    ) -> Option<String> {
        let mut real = String::new();
        for part in path.split('/') {
            real = clean(&join(&real, part))?;
            if let Some(Entry::Link(target)) = self.0.entries.get(&real) {
                *left = left.checked_sub(1).filter(|_| !target.starts_with('/'))?;
                let target = self.follow(&join(parent(&real), target), links, left)?;
                links.push((real, target.clone()));
                real = target;
            }
        }
        Some(real)
    }
}

fn unreadable_archive(cause: io::Error) -> Error {
    Error::io("unpack the archive", cause)
}

fn read_archive(stream: impl Read) -> Result<BTreeMap<String, Entry>> {
    let mut entries = BTreeMap::new();
    let mut top = None;
    for member in tar::Archive::new(stream)
        .entries()
        .map_err(unreadable_archive)?
    {
        let mut member = member.map_err(unreadable_archive)?;
        let entry = match member.header().entry_type() {
            EntryType::Regular if member.size() > MAX_FILE_BYTES => Entry::TooLarge,
            EntryType::Regular => {
                let mut content = Vec::new();
                member
                    .read_to_end(&mut content)
                    .map_err(unreadable_archive)?;
                Entry::InMemory(content.into())
            }
            EntryType::Symlink => {
                let target = member.link_name_bytes().unwrap_or_default();
                Entry::Link(String::from_utf8_lossy(&target).into())
            }
            _ => continue,
        };
        let name = String::from_utf8_lossy(&member.path_bytes()).into_owned();
        let cleaned = clean(&name).filter(|_| !name.starts_with('/'));
        let path = cleaned
            .as_deref()
            .and_then(|path| path.split_once('/'))
            .filter(|(folder, _)| top.get_or_insert_with(|| (*folder).to_owned()) == folder)
            .map(|(_, path)| path.to_owned())
            .ok_or_else(|| {
                let message = format!("the archive entry {name} is outside its top folder");
                Reason::LeavesCheckout.because(message)
            })?;
        entries.insert(path, entry);
        check_count(entries.len())?;
    }
    Ok(entries)
}

fn check_count(files: usize) -> Result<()> {
    if files <= MAX_FILES {
        return Ok(());
    }
    Err(Reason::LimitExceeded.because(format!("the repository has more than {MAX_FILES} files")))
}

pub(crate) fn join(folder: &str, name: &str) -> String {
    if folder.is_empty() {
        name.to_owned()
    } else {
        format!("{folder}/{name}")
    }
}

pub(crate) fn parent(path: &str) -> &str {
    path.rsplit_once('/').map_or("", |(folder, _)| folder)
}

pub(crate) fn file_name(path: &str) -> &str {
    path.rsplit_once('/').map_or(path, |(_, name)| name)
}

pub(crate) fn extension(path: &str) -> &str {
    file_name(path)
        .rsplit_once('.')
        .map_or("", |(_, extension)| extension)
}

/// The rest of `path`, if it lies below `folder`.
pub(crate) fn below<'a>(path: &'a str, folder: &str) -> Option<&'a str> {
    path.strip_prefix(&join(folder, ""))
}

/// A folder as a message names it.
pub(crate) fn shown(folder: &str) -> &str {
    if folder.is_empty() { "." } else { folder }
}

/// The path without `.` and `..`, or `None` if it climbs above the top.
fn clean(path: &str) -> Option<String> {
    let mut parts = Vec::new();
    for part in path.split('/') {
        match part {
            "" | "." => {}
            ".." => parts.truncate(parts.len().checked_sub(1)?),
            name => parts.push(name),
        }
    }
    Some(parts.join("/"))
}
