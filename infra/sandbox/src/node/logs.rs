//! The kubelet's log endpoint, which the API server calls for `pods/log`.

use std::sync::Arc;

use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use serde::Deserialize;

use super::Kubelet;
use super::container::{Container, State as ContainerState};
use crate::lock;

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Options {
    previous: bool,
    timestamps: bool,
    tail_lines: Option<usize>,
    limit_bytes: Option<usize>,
}

pub fn router(kubelet: Arc<Kubelet>) -> axum::Router {
    let route = "/containerLogs/{namespace}/{pod}/{container}";
    axum::Router::new()
        .route(route, axum::routing::get(serve))
        .with_state(kubelet)
}

async fn serve(
    State(kubelet): State<Arc<Kubelet>>,
    Path((namespace, pod, name)): Path<(String, String, String)>,
    Query(options): Query<Options>,
) -> Result<Vec<u8>, (StatusCode, String)> {
    let pods = lock(&kubelet.pods);
    let container = (pods.values())
        .filter(|it| it.namespace == namespace && it.name == pod)
        .find_map(|it| {
            it.containers
                .iter()
                .find(|container| container.spec.name == name)
        })
        .ok_or_else(|| (StatusCode::NOT_FOUND, format!("pod {pod:?} does not exist")))?;
    let lines =
        lines(container, &pod, options.previous).map_err(|why| (StatusCode::BAD_REQUEST, why))?;
    let skipped = options
        .tail_lines
        .map_or(0, |tail| lines.len().saturating_sub(tail));
    let prefix = if options.timestamps {
        format!("{:.9} ", (kubelet.clock)())
    } else {
        String::new()
    };
    let bytes = lines[skipped..]
        .iter()
        .flat_map(|line| format!("{prefix}{line}\n").into_bytes());
    Ok(bytes
        .take(options.limit_bytes.unwrap_or(usize::MAX))
        .collect())
}

fn lines<'a>(container: &'a Container, pod: &str, previous: bool) -> Result<&'a [String], String> {
    let subject = format!("container {:?} in pod {pod:?}", container.spec.name);
    match (&container.state, &container.last) {
        (_, None) if previous => Err(format!("previous terminated {subject} not found")),
        (_, Some(last)) if previous => Ok(&last.logs),
        (ContainerState::Running { .. }, _) => Ok(&container.behaviour.logs),
        (ContainerState::Terminated(exit), _) | (_, Some(exit)) => Ok(&exit.logs),
        (ContainerState::Waiting { reason, .. }, None) => {
            Err(format!("{subject} is waiting to start: {reason}"))
        }
    }
}
