//! What the two stand-ins have in common: a repository, its threads and its rules.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use anyhow::{Context, Result};
use jiff::Timestamp;

use super::bare::Bare;
use super::github::Apps;
use super::{Merge, Provider, REVIEWER, Review};

pub const OWNER: &str = "platform";
pub const NAME: &str = "gitops";
pub const TOKEN: &str = "sandbox-token";
pub const ISSUES_TOKEN: &str = "sandbox-issues-token";
pub const READ_TOKEN: &str = "sandbox-read-token";

pub struct State {
    pub provider: Provider,
    pub origin: String,
    pub git: Bare,
    /// Issues and pull requests. The first is number 1.
    pub threads: Vec<Thread>,
    pub rules: HashMap<String, Rules>,
    /// The state of each check, by commit.
    pub checks: HashMap<String, BTreeMap<String, String>>,
    /// The repository's name, which is [`NAME`] until it is renamed.
    pub name: String,
    pub merge_method: Merge,
    /// What a ruleset allows. While there is one, the repository's settings allow every method.
    pub ruleset_methods: Option<Vec<Merge>>,
    pub features: BTreeSet<Feature>,
    pub labels: BTreeSet<String>,
    /// Each with its members.
    pub teams: BTreeMap<String, Vec<String>>,
    pub apps: Apps,
    /// URLs, with their secrets.
    pub webhooks: Vec<(String, String)>,
    /// What the webhooks have yet to be told.
    pub events: Vec<Event>,
}

/// What can be on or off, by a setting, the plan or the server's version.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Feature {
    NoAutoMerge,
    LateMergeCommits,
    /// GitHub's merge queue, or GitLab's merge train.
    Queue,
    RebaseOnMerge,
    RequiredSquash,
    FreePlan,
    OldServer,
}

pub enum Event {
    Push(String),
    Pull(u64),
    Review(u64),
}

#[derive(Clone, Default)]
pub struct Rules {
    pub approvals: u32,
    pub checks: Vec<String>,
    pub up_to_date: bool,
}

pub struct Thread {
    pub number: u64,
    pub title: String,
    pub body: String,
    pub author: String,
    pub created_at: Timestamp,
    pub closed_at: Option<Timestamp>,
    /// Each with its author first.
    pub comments: Vec<(String, String)>,
    pub pull: Option<Pull>,
}

#[derive(Default)]
#[expect(
    clippy::struct_excessive_bools,
    reason = "they are independent of each other"
)]
pub struct Pull {
    pub branch: String,
    pub base: String,
    pub is_from_fork: bool,
    /// Every head it has had, oldest first.
    pub versions: Vec<(String, Timestamp)>,
    pub reviews: Vec<Verdict>,
    /// Hosts work out whether it can be merged only after someone has asked.
    pub is_assessed: bool,
    pub auto_merge: Option<(String, Merge)>,
    /// Whether it is in the merge queue or on the merge train, with `auto_merge` as its entry.
    pub is_queued: bool,
    pub merged: Option<Merged>,
    pub is_draft: bool,
    pub labels: BTreeSet<String>,
    pub reviewers: Vec<String>,
    pub teams: BTreeSet<String>,
}

pub struct Verdict {
    pub reviewer: String,
    pub review: Review,
    pub summary: String,
    /// Those on lines of the change.
    pub comments: Vec<String>,
    pub commit: String,
    pub at: Timestamp,
}

pub struct Merged {
    pub commit: String,
    pub by: String,
    pub method: Merge,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Readiness {
    Conflict,
    Draft,
    NeedsApproval,
    NeedsChecks,
    Behind,
    /// A check that no rule requires has not passed.
    Unstable,
    Clean,
}

impl Pull {
    /// Returns whether the host was going to merge it.
    pub fn cancel_auto_merge(&mut self) -> bool {
        self.is_queued = false;
        self.auto_merge.take().is_some()
    }

    pub fn head(&self) -> &str {
        self.versions.last().map_or("", |(head, _)| head)
    }

    /// Each reviewer's last word.
    pub fn standing(&self) -> impl Iterator<Item = &Verdict> {
        let last: BTreeMap<_, _> = self
            .reviews
            .iter()
            .map(|verdict| (&verdict.reviewer, verdict))
            .collect();
        last.into_values()
    }
}

impl State {
    pub fn has(&self, feature: Feature) -> bool {
        self.features.contains(&feature)
    }

    /// Who may review, apart from the bot.
    pub fn people(&self) -> Vec<&str> {
        let members = self.teams.values().flatten().map(String::as_str);
        [REVIEWER].into_iter().chain(members).collect()
    }

    pub fn web_url(&self) -> String {
        format!("{}/{OWNER}/{}", self.origin, self.name)
    }

    pub fn url_of(&self, thread: &Thread) -> String {
        let kind = match (self.provider, thread.pull.is_some()) {
            (Provider::GitLab, true) => "-/merge_requests",
            (Provider::GitLab, false) => "-/issues",
            (_, true) => "pull",
            (_, false) => "issues",
        };
        format!("{}/{kind}/{}", self.web_url(), thread.number)
    }

    pub fn thread(&self, number: u64) -> Result<&Thread> {
        self.threads
            .iter()
            .find(|thread| thread.number == number)
            .context("no such thread")
    }

    pub fn thread_mut(&mut self, number: u64) -> Result<&mut Thread> {
        self.threads
            .iter_mut()
            .find(|thread| thread.number == number)
            .context("no such thread")
    }

    pub fn pull(&self, number: u64) -> Result<&Pull> {
        self.thread(number)?
            .pull
            .as_ref()
            .context("not a pull request")
    }

    pub fn pull_mut(&mut self, number: u64) -> Result<&mut Pull> {
        self.thread_mut(number)?
            .pull
            .as_mut()
            .context("not a pull request")
    }

    pub fn pulls(&self) -> impl DoubleEndedIterator<Item = (&Thread, &Pull)> {
        self.threads
            .iter()
            .filter_map(|thread| Some((thread, thread.pull.as_ref()?)))
    }

    pub fn open_pull_of(&self, branch: &str) -> Option<u64> {
        let is_it = |(thread, pull): &(&Thread, &Pull)| {
            thread.closed_at.is_none() && pull.branch == branch && !pull.is_from_fork
        };
        self.pulls().find(is_it).map(|(thread, _)| thread.number)
    }

    pub fn open_issue(&mut self, author: &str, title: &str, body: &str) -> u64 {
        let number = self.threads.len() as u64 + 1;
        self.threads.push(Thread {
            number,
            title: title.into(),
            body: body.into(),
            author: author.into(),
            created_at: Timestamp::now(),
            closed_at: None,
            comments: Vec::new(),
            pull: None,
        });
        number
    }

    /// Turns a new issue into a pull request.
    pub fn attach_pull(
        &mut self,
        number: u64,
        branch: &str,
        base: &str,
        head: String,
    ) -> Result<()> {
        let versions = vec![(head, Timestamp::now())];
        self.thread_mut(number)?.pull = Some(Pull {
            branch: branch.into(),
            base: base.into(),
            versions,
            ..Pull::default()
        });
        self.events.push(Event::Pull(number));
        Ok(())
    }

    /// Auto-merge stays on, as it does when someone with write access pushes. A place in a queue
    /// is lost.
    pub fn push(&mut self, branch: &str, commit: &str) -> Result<()> {
        self.git.set_head(branch, commit)?;
        self.events.push(Event::Push(branch.into()));
        if let Some(number) = self.open_pull_of(branch) {
            let pull = self.pull_mut(number)?;
            pull.versions.push((commit.into(), Timestamp::now()));
            pull.is_assessed = false;
            if pull.is_queued {
                pull.cancel_auto_merge();
            }
            self.events.push(Event::Pull(number));
        }
        Ok(())
    }

    pub fn delete_branch(&mut self, branch: &str) -> Result<()> {
        self.git.delete(branch)?;
        self.open_pull_of(branch)
            .map_or(Ok(()), |number| self.close(number))
    }

    pub fn close(&mut self, number: u64) -> Result<()> {
        let thread = self.thread_mut(number)?;
        thread.closed_at.get_or_insert_with(Timestamp::now);
        if let Some(pull) = &mut thread.pull {
            pull.cancel_auto_merge();
            self.events.push(Event::Pull(number));
        }
        Ok(())
    }

    pub fn readiness(&self, pull: &Pull) -> Result<Readiness> {
        let rules = self.rules.get(&pull.base).cloned().unwrap_or_default();
        let checks = self.checks.get(pull.head()).cloned().unwrap_or_default();
        let approvals = pull
            .standing()
            .filter(|verdict| matches!(verdict.review, Review::Approve))
            .count();
        Ok(
            if self.git.merged_tree(&pull.base, pull.head())?.is_none() {
                Readiness::Conflict
            } else if pull.is_draft {
                Readiness::Draft
            } else if approvals < rules.approvals as usize {
                Readiness::NeedsApproval
            } else if rules
                .checks
                .iter()
                .any(|name| checks.get(name).is_none_or(|state| state != "success"))
            {
                Readiness::NeedsChecks
            } else if rules.up_to_date && self.git.ahead_by(pull.head(), &pull.base)? > 0 {
                Readiness::Behind
            } else if checks.values().any(|state| state != "success") {
                Readiness::Unstable
            } else {
                Readiness::Clean
            },
        )
    }

    /// How an open pull request stands, or `None` until that has been worked out.
    pub fn assessment(&self, thread: &Thread, pull: &Pull) -> Result<Option<Readiness>> {
        (pull.is_assessed && thread.closed_at.is_none())
            .then(|| self.readiness(pull))
            .transpose()
    }

    /// Merges whatever the rules say.
    pub fn merge(&mut self, number: u64, by: &str, method: Merge) -> Result<String> {
        let (title, pull) = (&self.thread(number)?.title, self.pull(number)?);
        let (base_branch, head) = (pull.base.clone(), pull.head());
        let base = self
            .git
            .head(&base_branch)
            .context("the base branch is gone")?;
        let tree = self.git.merged_tree(&base, head)?.context("it conflicts")?;
        let commit = match method {
            Merge::Rebase if self.has(Feature::RebaseOnMerge) => {
                if self.git.ahead_by(head, &base)? == 0 {
                    head.to_owned()
                } else {
                    self.git.rebased(head, &tree, &base)?
                }
            }
            Merge::Commit => {
                self.git
                    .commit_tree(&tree, &[&base, head], &format!("Merge #{number}"))?
            }
            Merge::Squash | Merge::Rebase => {
                self.git
                    .commit_tree(&tree, &[&base], &format!("{title} (#{number})"))?
            }
        };
        self.push(&base_branch, &commit)?;
        self.pull_mut(number)?.merged = Some(Merged {
            commit: commit.clone(),
            by: by.into(),
            method,
        });
        self.close(number)?;
        Ok(commit)
    }

    /// Whether a queue would take it. A queue brings what it merges up to date.
    pub fn may_enter_queue(&self, pull: &Pull) -> Result<bool> {
        Ok(matches!(
            self.readiness(pull)?,
            Readiness::Clean | Readiness::Unstable | Readiness::Behind
        ))
    }

    /// Those that the host is to merge, in a queue or short of one, each with who asked and how.
    fn waiting(&self, is_queued: bool) -> Vec<(u64, (String, Merge))> {
        self.pulls()
            .filter(|(_, pull)| pull.is_queued == is_queued)
            .filter_map(|(thread, pull)| Some((thread.number, pull.auto_merge.clone()?)))
            .collect()
    }

    /// Merges, or puts in the queue, what has auto-merge on and now meets the rules.
    pub fn run_auto_merges(&mut self) -> Result<()> {
        for (number, (by, method)) in self.waiting(false) {
            let pull = self.pull(number)?;
            if self.has(Feature::Queue) {
                self.pull_mut(number)?.is_queued = self.may_enter_queue(pull)?;
            } else if matches!(
                self.readiness(pull)?,
                Readiness::Clean | Readiness::Unstable
            ) {
                self.merge(number, &by, method)?;
            }
        }
        Ok(())
    }

    pub fn run_queue(&mut self) -> Result<Vec<u64>> {
        let queued = self.waiting(true).into_iter();
        queued
            .map(|(number, (by, method))| self.merge(number, &by, method).map(|_| number))
            .collect()
    }
}
