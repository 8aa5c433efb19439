//! A bare repository, worked with git's plumbing.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use crate::process::command;
use crate::scratch;

pub struct Bare {
    dir: TempDir,
}

pub fn git(repository: &Path, args: &[&str], input: impl Into<Stdio>) -> Result<Vec<u8>> {
    let mut git = command("git")?;
    git.args(args)
        .env("GIT_DIR", repository)
        .env("GIT_CONFIG_NOSYSTEM", "1");
    for role in ["AUTHOR", "COMMITTER"] {
        git.env(format!("GIT_{role}_NAME"), "Sandbox")
            .env(format!("GIT_{role}_EMAIL"), "sandbox@example.com");
    }
    let output = git.stdin(input).output()?;
    ensure!(
        output.status.success(),
        "git {}: {}",
        args[0],
        String::from_utf8_lossy(&output.stderr)
    );
    Ok(output.stdout)
}

/// `commit` or, with `as_root`, a new commit of the same files that has no parent.
pub fn rewritten(repository: &Path, commit: &str, as_root: bool) -> Result<String> {
    if !as_root {
        return Ok(commit.to_owned());
    }
    let args = [
        "commit-tree",
        "-m",
        "Start again",
        &format!("{commit}^{{tree}}"),
    ];
    Ok(String::from_utf8(git(repository, &args, Stdio::null())?)?
        .trim()
        .to_owned())
}

impl Bare {
    pub fn create() -> Result<Self> {
        let bare = Self {
            dir: scratch::dir("git-host")?,
        };
        bare.text(&[
            "init",
            "--quiet",
            "--bare",
            "--template=",
            "--initial-branch=main",
        ])?;
        Ok(bare)
    }

    pub fn path(&self) -> PathBuf {
        self.dir.path().join("repository.git")
    }

    fn git(&self, args: &[&str], input: &[u8]) -> Result<Vec<u8>> {
        let input_path = self.dir.path().join("input");
        std::fs::write(&input_path, input)?;
        git(&self.path(), args, File::open(input_path)?)
    }

    fn text(&self, args: &[&str]) -> Result<String> {
        Ok(String::from_utf8(self.git(args, &[])?)?.trim().to_owned())
    }

    /// The commit that a branch name or an id stands for.
    pub fn resolve(&self, name: &str) -> Option<String> {
        self.text(&[
            "rev-parse",
            "--verify",
            "--end-of-options",
            &format!("{name}^{{commit}}"),
        ])
        .ok()
    }

    pub fn head(&self, branch: &str) -> Option<String> {
        self.resolve(&format!("refs/heads/{branch}"))
    }

    pub fn branches(&self) -> Result<Vec<String>> {
        Ok(self
            .text(&["branch", "--format=%(refname:short)"])?
            .lines()
            .map(Into::into)
            .collect())
    }

    pub fn set_head(&self, branch: &str, commit: &str) -> Result<()> {
        self.text(&["update-ref", &format!("refs/heads/{branch}"), commit])
            .map(drop)
    }

    pub fn delete(&self, branch: &str) -> Result<()> {
        self.text(&["update-ref", "-d", &format!("refs/heads/{branch}")])
            .map(drop)
    }

    pub fn read(&self, commit: &str, path: &str) -> Option<Vec<u8>> {
        self.git(&["cat-file", "blob", &format!("{commit}:{path}")], &[])
            .ok()
    }

    /// What `head` changes since it left `base`.
    pub fn diff(&self, base: &str, head: &str) -> Result<String> {
        self.text(&["diff", &format!("{base}...{head}")])
    }

    pub fn archive(&self, commit: &str) -> Result<Vec<u8>> {
        self.git(
            &[
                "archive",
                "--format=tar.gz",
                &format!("--prefix=gitops-{commit}/"),
                commit,
            ],
            &[],
        )
    }

    pub fn parents(&self, commit: &str) -> Result<Vec<String>> {
        Ok(self
            .text(&["rev-parse", &format!("{commit}^@")])?
            .lines()
            .map(Into::into)
            .collect())
    }

    /// What `git log` shows of one commit in this format.
    pub fn show(&self, commit: &str, format: &str) -> Result<String> {
        self.text(&["log", "-1", &format!("--format={format}"), commit])
    }

    /// Newest first.
    pub fn history(&self, commit: &str) -> Result<Vec<String>> {
        Ok(self
            .text(&["rev-list", commit])?
            .lines()
            .map(Into::into)
            .collect())
    }

    /// A copy of `commit`, with its author and message, that has another tree and parent.
    pub fn rebased(&self, commit: &str, tree: &str, parent: &str) -> Result<String> {
        let original = String::from_utf8(self.git(&["cat-file", "commit", commit], &[])?)?;
        let (_, rest) = original.split_once("\nauthor ").context("no author")?;
        let copy = format!("tree {tree}\nparent {parent}\nauthor {rest}");
        let id = self.git(
            &["hash-object", "-w", "-t", "commit", "--stdin"],
            copy.as_bytes(),
        )?;
        Ok(String::from_utf8(id)?.trim().to_owned())
    }

    pub fn changed_paths(&self, commit: &str) -> Result<Vec<String>> {
        let names = self.text(&[
            "diff-tree",
            "--root",
            "-r",
            "-z",
            "--name-only",
            "--no-commit-id",
            commit,
        ])?;
        Ok(names.split_terminator('\0').map(Into::into).collect())
    }

    pub fn merge_base(&self, one: &str, other: &str) -> Option<String> {
        self.text(&["merge-base", one, other]).ok()
    }

    /// How many commits `head` has that `base` lacks.
    pub fn ahead_by(&self, base: &str, head: &str) -> Result<u64> {
        Ok(self
            .text(&["rev-list", "--count", &format!("{base}..{head}")])?
            .parse()?)
    }

    /// A commit on no branch.
    pub fn commit(
        &self,
        parent: Option<&str>,
        message: &str,
        files: &[(String, Vec<u8>)],
    ) -> Result<String> {
        self.text(&["read-tree", parent.unwrap_or("--empty")])?;
        for (path, content) in files {
            let blob = String::from_utf8(self.git(&["hash-object", "-w", "--stdin"], content)?)?;
            self.text(&[
                "update-index",
                "--add",
                "--cacheinfo",
                "100644",
                blob.trim(),
                path,
            ])?;
        }
        self.commit_tree(&self.text(&["write-tree"])?, parent.as_slice(), message)
    }

    pub fn commit_tree(&self, tree: &str, parents: &[&str], message: &str) -> Result<String> {
        let mut args = vec!["commit-tree", tree, "-m", message];
        args.extend(parents.iter().flat_map(|parent| ["-p", parent]));
        self.text(&args)
    }

    /// The tree of `base` with the changes of `head`, or `None` if they conflict.
    pub fn merged_tree(&self, base: &str, head: &str) -> Result<Option<String>> {
        let patch = self.git(
            &[
                "diff",
                "--binary",
                "--unified=1",
                &format!("{base}...{head}"),
            ],
            &[],
        )?;
        self.text(&["read-tree", base])?;
        if !patch.is_empty() && self.git(&["apply", "--cached"], &patch).is_err() {
            return Ok(None);
        }
        self.text(&["write-tree"]).map(Some)
    }
}
