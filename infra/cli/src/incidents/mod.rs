//! The commands of whoever is on call. They need no more than the responder role.

mod actions;
mod end_page;
mod explain;
mod silence;
mod status;

use std::process::ExitCode;

use anyhow::bail;
use jiff::Timestamp;
use k8s_openapi::api::authentication::v1::SelfSubjectReview;
use kube::{ResourceExt, api::ListParams};
use stanch_api::Managed;
use stanch_redact::Redacted;
use stanch_runtime::{Cluster, ClusterError};

use crate::{Connection, output::REFUSED};

#[derive(clap::Subcommand)]
pub enum Command {
    Status(status::Status),
    Explain(explain::Explain),
    Verdict(actions::GiveVerdict),
    /// Take an incident out of Stanch's hands: no investigation, proposal or resolution
    Hold(Named),
    /// Hand a held incident back to Stanch
    Release(Named),
    /// End an incident's page while its workload still fails
    EndPage(Named),
    Ack(actions::Ack),
    Silence(silence::Mute),
}

impl Command {
    fn connection(&self) -> &Connection {
        match self {
            Self::Status(command) => &command.connection,
            Self::Silence(command) => &command.connection,
            Self::Explain(explain::Explain {
                incident: named, ..
            })
            | Self::Verdict(actions::GiveVerdict {
                incident: named, ..
            })
            | Self::Ack(actions::Ack { finding: named, .. })
            | Self::EndPage(named)
            | Self::Hold(named)
            | Self::Release(named) => &named.connection,
        }
    }

    pub async fn run(self) -> anyhow::Result<ExitCode> {
        let cluster = &self.connection().connect().await?;
        match self {
            Self::Status(command) => command.run(cluster).await,
            Self::Explain(command) => command.run(cluster).await,
            Self::Verdict(command) => command.run(cluster).await,
            Self::Hold(incident) => actions::hold(cluster, &incident).await,
            Self::Release(incident) => actions::release(cluster, &incident).await,
            Self::EndPage(incident) => end_page::run(cluster, &incident).await,
            Self::Ack(command) => command.run(cluster).await,
            Self::Silence(command) => command.run(cluster).await,
        }
    }
}

/// One of Stanch's namespaced objects.
#[derive(clap::Args)]
pub struct Named {
    /// Its name, or NAMESPACE/NAME, as `stanch status` prints it
    #[arg(value_parser = object_name)]
    name: String,
    /// Where to look. By default, everywhere
    #[arg(short, long, value_parser = object_name)]
    namespace: Option<String>,
    #[command(flatten)]
    connection: Connection,
}

fn object_name(text: &str) -> Result<String, &'static str> {
    let is_name = |part: &str| {
        part.starts_with(|c: char| c.is_ascii_alphanumeric())
            && part
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || "-.".contains(c))
    };
    if text.splitn(2, '/').all(is_name) {
        Ok(text.to_owned())
    } else {
        Err("a name has only letters, digits, '-' and '.'")
    }
}

impl Named {
    pub async fn find<K: Managed>(&self, cluster: &Cluster) -> anyhow::Result<K> {
        let kind = K::KIND;
        // kubectl prints names as incident.stanch.dev/NAME.
        let is_kind = |prefix: &str| {
            let kind = prefix.strip_suffix(".stanch.dev").unwrap_or(prefix);
            kind.eq_ignore_ascii_case(&K::kind(&()))
        };
        let (namespace, name) = match self.name.split_once('/') {
            Some((prefix, name)) if is_kind(prefix) => (self.namespace.as_deref(), name),
            Some((namespace, name)) => (Some(namespace), name),
            None => (self.namespace.as_deref(), self.name.as_str()),
        };
        let mut found: Vec<K> = match namespace {
            Some(_) => Vec::from_iter(cluster.get(namespace, name).await?),
            None => visible(cluster, None, &format!("metadata.name={name}")).await?,
        };
        if found.len() > 1 {
            let namespaces: Vec<_> = found.iter().filter_map(ResourceExt::namespace).collect();
            bail!(
                "there is a {kind} {name} in each of {}: choose one with -n",
                namespaces.join(", ")
            );
        }
        match found.pop() {
            Some(object) => Ok(object),
            None => bail!(
                "there is no {kind} {}: `stanch status --all` lists them",
                self.name
            ),
        }
    }
}

/// The objects in `namespace`, or else in all, or else in the kubeconfig's own.
async fn visible<K: Managed>(
    cluster: &Cluster,
    namespace: Option<&str>,
    fields: &str,
) -> Result<Vec<K>, ClusterError> {
    let list = |namespace| cluster.list_with(namespace, ListParams::default().fields(fields));
    match list(namespace).await {
        Err(ClusterError::Forbidden(_)) if namespace.is_none() => {
            list(Some(cluster.client().default_namespace())).await
        }
        listed => listed,
    }
}

/// Someone who answers for one namespace cannot read cluster-scoped objects, and does without.
fn if_allowed<T: Default>(read: Result<T, ClusterError>) -> Result<T, ClusterError> {
    match read {
        Err(ClusterError::Forbidden(_)) => Ok(T::default()),
        read => read,
    }
}

/// Who acted, and why.
#[derive(clap::Args)]
struct Signature {
    /// Why, for whoever reads this later
    #[arg(long, value_parser = at_most::<1024>)]
    note: Option<Redacted>,
    /// Who decides. By default, your Kubernetes user
    #[arg(long, value_parser = at_most::<256>)]
    by: Option<Redacted>,
}

fn at_most<const CHARACTERS: usize>(text: &str) -> Result<Redacted, String> {
    Some(Redacted::new(text))
        .filter(|text| text.chars().count() <= CHARACTERS)
        .ok_or(format!("it may have at most {CHARACTERS} characters"))
}

impl Signature {
    async fn by(&self, cluster: &Cluster) -> Result<Option<Redacted>, ClusterError> {
        if self.by.is_some() {
            return Ok(self.by.clone());
        }
        let review = if_allowed(cluster.create(&SelfSubjectReview::default()).await)?;
        let user = review.status.and_then(|status| status.user_info?.username);
        Ok(user.map(|user| Redacted::new(user).truncated(256)))
    }
}

#[allow(
    clippy::unnecessary_wraps,
    reason = "it ends a command, as `print` does"
)]
fn refuse(why: &str) -> anyhow::Result<ExitCode> {
    eprintln!("refused: {}", printable(why));
    Ok(REFUSED.into())
}

/// A workload's or a reviewer's words must not drive the terminal, or reorder the text around them.
fn printable(text: &str) -> String {
    let reorders = |c| matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    text.replace(|c: char| (c.is_control() && c != '\n') || reorders(c), " ")
}

fn path_of(object: &impl ResourceExt) -> String {
    format!(
        "{}/{}",
        object.namespace().unwrap_or_default(),
        object.name_any()
    )
}

fn age(since: Option<Timestamp>, now: Timestamp) -> String {
    match since.map(|since| now.duration_since(since).as_secs().max(0)) {
        None => "-".to_owned(),
        Some(seconds @ ..120) => format!("{seconds}s"),
        Some(seconds @ ..7200) => format!("{}m", seconds / 60),
        Some(seconds @ ..172_800) => format!("{}h", seconds / 3600),
        Some(seconds) => format!("{}d", seconds / 86_400),
    }
}
