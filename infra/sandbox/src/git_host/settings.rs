//! The controls that only the stand-ins have: settings, plans and versions of GitHub and GitLab.

use anyhow::Result;

use super::state::Feature;
use super::{App, Merge, StandIn};

impl StandIn {
    fn switch(&self, feature: Feature, is_on: bool) {
        let features = &mut self.state().features;
        if is_on {
            features.insert(feature);
        } else {
            features.remove(&feature);
        }
    }

    /// While this is on, a merged pull request does not show its merge commit.
    pub fn hide_merge_commits(&self, hidden: bool) {
        self.switch(Feature::LateMergeCommits, hidden);
    }

    /// The only method that the API may merge by. On GitLab, `Rebase` means a squashed fast-forward.
    pub fn set_merge_method(&self, method: Merge) {
        self.state().merge_method = method;
    }

    /// A GitHub ruleset that allows only these methods, in a repository whose settings allow all.
    pub fn add_ruleset(&self, methods: &[Merge]) {
        self.state().ruleset_methods = Some(methods.into());
    }

    /// GitHub's repository setting.
    pub fn allow_auto_merge(&self, allowed: bool) {
        self.switch(Feature::NoAutoMerge, !allowed);
    }

    /// Turns on GitHub's merge queue or GitLab's merge train. An ordinary merge still gets past
    /// it, as an administrator's does. A train takes only what has a check.
    pub fn use_merge_queue(&self) {
        self.switch(Feature::Queue, true);
    }

    /// The numbers of the pull requests in the queue or on the train.
    pub fn merge_queue(&self) -> Vec<u64> {
        let state = self.state();
        let queued = state.pulls().filter(|(_, pull)| pull.is_queued);
        queued.map(|(thread, _)| thread.number).collect()
    }

    /// Merges what is in the queue or on the train, and returns its numbers.
    pub fn run_merge_queue(&self) -> Result<Vec<u64>> {
        self.change(super::state::State::run_queue)
    }

    /// GitLab's fast-forward merge with an automatic rebase, which lands a copy of a commit whose
    /// base has moved on.
    pub fn fast_forward_with_rebase(&self) {
        self.set_merge_method(Merge::Rebase);
        self.switch(Feature::RebaseOnMerge, true);
    }

    /// GitLab's setting, under which a merge that does not ask for a squash is refused.
    pub fn require_squash(&self) {
        self.switch(Feature::RequiredSquash, true);
    }

    /// No drafts or rulesets on GitHub, and one reviewer on GitLab.
    pub fn use_free_plan(&self) {
        self.switch(Feature::FreePlan, true);
    }

    /// A GitHub Enterprise Server from before merge queues and rulesets.
    pub fn use_old_server(&self) {
        self.switch(Feature::OldServer, true);
    }

    /// Installs a GitHub App whose JWTs must verify under this DER public key.
    pub fn install_app(&self, public_key: &[u8]) -> App {
        self.state().apps.install(public_key)
    }

    /// How long the App's next tokens last.
    pub fn set_token_lifetime(&self, lifetime: jiff::SignedDuration) {
        self.state().apps.token_lifetime = Some(lifetime);
    }

    /// Grants the App the permission to read the organisation's members.
    pub fn let_app_read_members(&self) {
        self.state().apps.may_read_members = true;
    }
}
