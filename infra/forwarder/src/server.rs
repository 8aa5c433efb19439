//! `/metrics`, `/healthz` and `/readyz`.

use std::sync::Arc;

use axum::{
    Router,
    http::{StatusCode, header::CONTENT_TYPE},
    routing::get,
};
use prometheus_client::{encoding::text::encode, registry::Registry};
use tokio::net::TcpListener;

use crate::metrics::Metrics;

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub async fn serve(
    listener: Option<TcpListener>,
    registry: Registry,
    metrics: Metrics,
) -> std::io::Result<()> {
    let Some(listener) = listener else {
        return std::future::pending().await;
    };
    let registry = Arc::new(registry);
    let scrape = move || async move {
        let mut text = String::new();
        let encoded = encode(&mut text, &registry).map_err(|_| StatusCode::INTERNAL_SERVER_ERROR);
        encoded.map(|()| ([(CONTENT_TYPE, OPEN_METRICS)], text))
    };
    let ready = move || async move {
        match metrics.unlisted().join(", ") {
            unlisted if unlisted.is_empty() => (StatusCode::OK, "ok\n".to_owned()),
            unlisted => (
                StatusCode::SERVICE_UNAVAILABLE,
                format!("not yet listed: {unlisted}\n"),
            ),
        }
    };
    let routes = Router::new()
        .route("/metrics", get(scrape))
        .route("/readyz", get(ready))
        // A restart cures no outage of the queue or the API server, and would lose the backlog.
        .route("/healthz", get(|| async { "ok\n" }));
    axum::serve(listener, routes).await
}
