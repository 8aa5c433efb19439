//! `stanch end-page`.

use std::process::ExitCode;

use stanch_api::{Incident, names};
use stanch_decide::notify::is_failing;
use stanch_runtime::Cluster;

use super::{Named, actions::annotate, path_of, refuse};
use crate::output::print;

pub async fn run(cluster: &Cluster, named: &Named) -> anyhow::Result<ExitCode> {
    let incident: Incident = named.find(cluster).await?;
    let name = path_of(&incident);
    if !is_failing(&incident) {
        return refuse(&format!(
            "the fault of {name} is over, so its page ends by itself"
        ));
    }
    annotate(cluster, &incident, names::END_PAGE_ANNOTATION, true).await?;
    print(&format!(
        "{name} pages no more until its workload has recovered. A page that it shares ends with the last of its incidents.\n"
    ))
}
