//! `stanch doctor`. Only the functions hold credentials, so it asks them to check theirs, and reads
//! what they report. That is also the round trip through the queues.

mod access;
mod coverage;
mod functions;
mod installation;

use std::{process::ExitCode, time::Duration};

use serde::Serialize;
use stanch_runtime::ClusterError;

use crate::{
    Connection,
    output::{Output, print, print_json},
};

/// Check the whole path from the cluster to the Git host, and say how to mend each fault
#[derive(clap::Args)]
pub struct Doctor {
    /// How many seconds to wait for the functions to answer
    #[arg(long, default_value_t = 30, value_name = "SECONDS")]
    wait: u64,
    #[arg(long, short, value_enum, default_value = "text")]
    output: Output,
    #[command(flatten)]
    connection: Connection,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Health {
    Ok,
    /// It may be meant, or could not be checked.
    Warning,
    Fault,
}

#[derive(Debug, Serialize)]
struct Check {
    name: String,
    health: Health,
    /// What was found and, unless all is well, what to do.
    message: String,
}

impl Health {
    fn of(self, name: impl Into<String>, message: impl Into<String>) -> Check {
        Check {
            name: name.into(),
            health: self,
            message: message.into(),
        }
    }
}

type Checks = Result<Vec<Check>, ClusterError>;

/// What the caller may not look at is no fault of Stanch's.
fn as_far_as_allowed(name: &str, checks: Checks) -> Checks {
    match checks {
        Err(ClusterError::Forbidden(why)) => {
            let message = format!("not checked, as {why}. Run this as a cluster admin");
            Ok(vec![Health::Warning.of(name, message)])
        }
        other => other,
    }
}

impl Doctor {
    async fn examine(&self) -> Checks {
        let cluster = &self.connection.open().await?;
        if let Err(error) = cluster.check_installed().await {
            let is_of_crds = matches!(error, ClusterError::NotServed(_));
            let name = if is_of_crds { "CRDs" } else { "cluster" };
            return Ok(vec![Health::Fault.of(name, error.to_string())]);
        }
        let (crds, admission, roles, forwarder, functions, overdue, coverage) = tokio::join!(
            installation::crds(cluster),
            installation::admission_policies(cluster),
            access::check(cluster),
            installation::forwarder(cluster),
            Box::pin(functions::check(cluster, Duration::from_secs(self.wait))),
            functions::overdue(cluster),
            coverage::check(cluster),
        );
        let mut checks = Vec::new();
        for (name, found) in [
            ("CRDs", crds),
            ("admission policies", admission),
            ("RBAC", roles),
            ("forwarder", forwarder),
            ("round trip", functions),
            ("timers", overdue),
            ("policies", coverage),
        ] {
            checks.extend(as_far_as_allowed(name, found)?);
        }
        let name = cluster.name().await?;
        checks.extend(name.map(|name| Health::Ok.of("cluster name", name)));
        Ok(checks)
    }

    pub async fn run(self) -> anyhow::Result<ExitCode> {
        let checks = Box::pin(self.examine()).await?;
        let line = |check: &Check| {
            let health = format!("{:?}", check.health).to_lowercase();
            format!("{health:8}{}: {}\n", check.name, check.message)
        };
        match self.output {
            Output::Text => print(&checks.iter().map(line).collect::<String>())?,
            Output::Json => print_json(&checks)?,
        };
        let is_sick = checks.iter().any(|check| check.health == Health::Fault);
        Ok(u8::from(is_sick).into())
    }
}
