//! A stand-in server with one repository, and the controls over it.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
use jiff::Timestamp;

use super::bare::Bare;
use super::github::{self, Apps};
use super::state::{
    Event, ISSUES_TOKEN, NAME, READ_TOKEN, Readiness, Rules, State, TOKEN, Verdict,
};
use super::{
    Call, Endpoint, HostedRepository, Issue, Merge, Provider, PullRequest, REVIEWER, Review,
    Routing, Traffic, gitlab,
};
use crate::tls::{self, TlsServer};
use crate::{delivery, lock};

pub struct StandIn {
    state: Shared,
    endpoint: Endpoint,
    traffic: Traffic,
    _server: TlsServer,
}

#[derive(Clone)]
struct Shared {
    state: Arc<Mutex<State>>,
    client: reqwest::Client,
}

impl Shared {
    /// Does `work`, and then what a host does in the background: auto-merges and webhooks.
    fn change<T>(&self, work: impl FnOnce(&mut State) -> Result<T>) -> Result<T> {
        let mut state = lock(&self.state);
        let outcome = work(&mut state)?;
        state.run_auto_merges()?;
        for event in std::mem::take(&mut state.events) {
            for (url, secret) in &state.webhooks {
                let hook = if state.provider == Provider::GitHub {
                    github::webhook
                } else {
                    gitlab::webhook
                };
                tokio::spawn(hook(&state, &event, secret, self.client.post(url))?.send());
            }
        }
        Ok(outcome)
    }
}

fn owned(files: &[(&str, &str)]) -> Vec<(String, Vec<u8>)> {
    files
        .iter()
        .map(|&(path, content)| (path.into(), content.into()))
        .collect()
}

impl StandIn {
    /// Laid out like GitHub Enterprise Server.
    pub async fn github(files: &[(&str, &str)]) -> Result<Self> {
        Self::start(Provider::GitHub, "api/v3", files).await
    }

    pub async fn gitlab(files: &[(&str, &str)]) -> Result<Self> {
        Self::start(Provider::GitLab, "api/v4", files).await
    }

    async fn start(provider: Provider, api: &str, files: &[(&str, &str)]) -> Result<Self> {
        let git = Bare::create()?;
        git.set_head(
            "main",
            &git.commit(None, "Add the manifests", &owned(files))?,
        )?;
        let state = State {
            provider,
            origin: String::new(),
            git,
            threads: Vec::new(),
            rules: HashMap::new(),
            checks: HashMap::new(),
            merge_method: Merge::Commit,
            name: NAME.into(),
            ruleset_methods: None,
            features: BTreeSet::new(),
            labels: BTreeSet::new(),
            teams: BTreeMap::new(),
            apps: Apps::default(),
            webhooks: Vec::new(),
            events: Vec::new(),
        };
        let shared = Shared {
            state: Arc::new(Mutex::new(state)),
            client: tls::client()?,
        };
        let (traffic, for_calls) = (Traffic::default(), shared.clone());
        let answer = if provider == Provider::GitHub {
            github::answer
        } else {
            gitlab::answer
        };
        let handle = move |call: Call| {
            let shared = for_calls.clone();
            async move {
                tokio::task::spawn_blocking(move || shared.change(|state| answer(state, &call)))
                    .await?
            }
        };
        let server = traffic.serve(handle).await?;
        let clone_url = shared.change(|state| {
            state.origin.clone_from(&server.url);
            delivery::map_url(&state.web_url(), &state.git.path());
            Ok(format!("{}.git", state.web_url()))
        })?;
        let endpoint = Endpoint {
            provider,
            clone_url,
            api_url: format!("{}/{api}", server.url),
            token: TOKEN.into(),
            issues_token: ISSUES_TOKEN.into(),
            read_token: READ_TOKEN.into(),
        };
        Ok(Self {
            state: shared,
            endpoint,
            traffic,
            _server: server,
        })
    }

    pub(super) fn state(&self) -> std::sync::MutexGuard<'_, State> {
        lock(&self.state.state)
    }

    pub(super) fn change<T>(&self, work: impl FnOnce(&mut State) -> Result<T>) -> Result<T> {
        self.state.change(work)
    }

    /// Reviews as anyone. On GitHub, only [`REVIEWER`] has write access.
    pub fn review_as(&self, reviewer: &str, number: u64, review: Review) -> Result<()> {
        self.submit_review(reviewer, number, review, "Reviewed.", &[])
    }

    fn submit_review(
        &self,
        reviewer: &str,
        number: u64,
        review: Review,
        summary: &str,
        comments: &[(&str, &str)],
    ) -> Result<()> {
        self.state.change(|state| {
            state.events.push(Event::Review(number));
            let pull = state.pull_mut(number)?;
            let commit = pull.head().to_owned();
            // On GitHub a review answers the request for one.
            pull.reviewers
                .retain(|asked| asked != reviewer || self.endpoint.provider == Provider::GitLab);
            pull.reviews.push(Verdict {
                reviewer: reviewer.into(),
                review,
                summary: summary.into(),
                comments: comments.iter().map(|&(_, text)| text.into()).collect(),
                commit,
                at: Timestamp::now(),
            });
            Ok(())
        })
    }
}

#[async_trait]
impl HostedRepository for StandIn {
    fn endpoint(&self) -> &Endpoint {
        &self.endpoint
    }

    fn traffic(&self) -> &Traffic {
        &self.traffic
    }

    fn stand_in(&self) -> Option<&StandIn> {
        Some(self)
    }

    async fn commit(&self, branch: &str, message: &str, files: &[(&str, &str)]) -> Result<String> {
        self.state.change(|state| {
            let parent = state.git.head(branch).context("no such branch")?;
            let commit = state.git.commit(Some(&parent), message, &owned(files))?;
            state.push(branch, &commit).map(|()| commit)
        })
    }

    async fn create_branch(&self, branch: &str, commit: &str) -> Result<()> {
        self.state.change(|state| state.push(branch, commit))
    }

    async fn force_push(&self, branch: &str, commit: &str, as_root: bool) -> Result<()> {
        self.state.change(|state| {
            let commit = super::bare::rewritten(&state.git.path(), commit, as_root)?;
            state.push(branch, &commit)
        })
    }

    async fn read(&self, branch: &str, path: &str) -> Result<String> {
        Ok(String::from_utf8(
            self.state()
                .git
                .read(branch, path)
                .context("no such file")?,
        )?)
    }

    async fn diff(&self, number: u64) -> Result<String> {
        let head = self.pull_request(number).await?.head;
        self.state().git.diff("main", &head)
    }

    async fn head(&self, branch: &str) -> Result<String> {
        self.state().git.head(branch).context("no such branch")
    }

    async fn commit_message(&self, commit: &str) -> Result<String> {
        self.state().git.show(commit, "%B")
    }

    async fn branches(&self) -> Result<Vec<String>> {
        self.state().git.branches()
    }

    async fn pull_requests(&self) -> Result<Vec<PullRequest>> {
        let state = self.state();
        let pulls = state.pulls().map(|(thread, pull)| PullRequest {
            number: thread.number,
            url: state.url_of(thread),
            title: thread.title.clone(),
            body: thread.body.clone(),
            author: thread.author.clone(),
            branch: pull.branch.clone(),
            head: pull.head().into(),
            open: thread.closed_at.is_none(),
            is_draft: pull.is_draft,
            merge_commit: pull.merged.as_ref().map(|merged| merged.commit.clone()),
        });
        Ok(pulls.collect())
    }

    async fn pull_request(&self, number: u64) -> Result<PullRequest> {
        self.pull_requests()
            .await?
            .into_iter()
            .find(|pull| pull.number == number)
            .context("no such pull request")
    }

    async fn open_from_fork(&self, branch: &str) -> Result<u64> {
        self.state.change(|state| {
            let head = state.git.commit(
                Some("main"),
                "From a fork",
                &owned(&[("fork.txt", "fork\n")]),
            )?;
            let number = state.open_issue(REVIEWER, "From a fork", "");
            state.attach_pull(number, branch, "main", head)?;
            state.pull_mut(number)?.is_from_fork = true;
            Ok(number)
        })
    }

    async fn review(&self, number: u64, review: Review) -> Result<()> {
        self.review_as(REVIEWER, number, review)
    }

    async fn request_changes(
        &self,
        number: u64,
        summary: &str,
        comments: &[(&str, &str)],
    ) -> Result<()> {
        self.submit_review(REVIEWER, number, Review::RequestChanges, summary, comments)
    }

    async fn routing(&self, number: u64) -> Result<Routing> {
        let state = self.state();
        let pull = state.pull(number)?;
        let mut reviewers = pull.reviewers.clone();
        reviewers.sort();
        Ok(Routing {
            labels: pull.labels.iter().cloned().collect(),
            reviewers,
            teams: pull.teams.iter().cloned().collect(),
        })
    }

    async fn merge(&self, number: u64, merge: Merge) -> Result<String> {
        self.state.change(|state| {
            let readiness = state.readiness(state.pull(number)?)?;
            ensure!(state.thread(number)?.closed_at.is_none(), "it is closed");
            ensure!(
                matches!(readiness, Readiness::Clean | Readiness::Unstable),
                "it is not ready: {readiness:?}"
            );
            state.merge(number, REVIEWER, merge)
        })
    }

    async fn close(&self, number: u64) -> Result<()> {
        self.state.change(|state| state.close(number))
    }

    async fn issues(&self) -> Result<Vec<Issue>> {
        let state = self.state();
        let issues = state
            .threads
            .iter()
            .filter(|thread| thread.pull.is_none())
            .map(|thread| Issue {
                number: thread.number,
                title: thread.title.clone(),
                body: thread.body.clone(),
                open: thread.closed_at.is_none(),
            });
        Ok(issues.collect())
    }

    async fn comments(&self, number: u64) -> Result<Vec<String>> {
        Ok(self
            .state()
            .thread(number)?
            .comments
            .iter()
            .map(|(_, body)| body.clone())
            .collect())
    }

    async fn comment(&self, number: u64, body: &str) -> Result<()> {
        self.state()
            .thread_mut(number)?
            .comments
            .push((REVIEWER.into(), body.into()));
        Ok(())
    }

    async fn protect(&self, branch: &str, approvals: u32, checks: &[&str]) -> Result<()> {
        let checks = checks.iter().map(|&name| name.into()).collect();
        self.state().rules.insert(
            branch.into(),
            Rules {
                approvals,
                checks,
                up_to_date: false,
            },
        );
        Ok(())
    }

    async fn require_up_to_date(&self, branch: &str) -> Result<()> {
        self.state()
            .rules
            .get_mut(branch)
            .context("it is not protected")?
            .up_to_date = true;
        Ok(())
    }

    async fn create_label(&self, name: &str) -> Result<()> {
        self.state().labels.insert(name.into());
        Ok(())
    }

    async fn labels(&self) -> Result<Vec<String>> {
        Ok(self.state().labels.iter().cloned().collect())
    }

    async fn create_team(&self, name: &str, members: &[&str]) -> Result<()> {
        let members = members.iter().map(|&member| member.into()).collect();
        self.state().teams.insert(name.into(), members);
        Ok(())
    }

    async fn rename(&self, name: &str) -> Result<()> {
        self.state().name = name.into();
        Ok(())
    }

    async fn set_check(&self, commit: &str, check: &str, result: &str) -> Result<()> {
        self.state.change(|state| {
            state
                .checks
                .entry(commit.into())
                .or_default()
                .insert(check.into(), result.into());
            Ok(())
        })
    }

    async fn add_webhook(&self, url: &str, secret: &str) -> Result<()> {
        let is_loopback = matches!(
            url::Url::parse(url)?.host_str(),
            Some("127.0.0.1" | "localhost")
        );
        ensure!(is_loopback, "the sandbox calls only loopback addresses");
        self.state().webhooks.push((url.into(), secret.into()));
        Ok(())
    }
}
