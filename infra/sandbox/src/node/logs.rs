//! The kubelet's log endpoint, which the API server calls for `pods/log`.

use std::sync::Arc;

use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use serde::Deserialize;

use super::Kubelet;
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
    let lines = container
        .logs(&pod, options.previous)
        .map_err(|why| (StatusCode::BAD_REQUEST, why))?;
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
