//! A stand-in for Secrets Manager as one role sees it, where moto would cost seconds to start.

use anyhow::Result;
use axum::http::StatusCode;
use axum::{Json, Router};
use serde_json::{Value, json};
use tokio::net::TcpListener;

use crate::Task;

/// Serves one secret, and denies every other.
pub struct OneSecret {
    /// The value for `AWS_ENDPOINT_URL_SECRETS_MANAGER`.
    pub endpoint: String,
    _task: Task,
}

impl OneSecret {
    pub async fn start(name: String, value: String) -> Result<Self> {
        let answer = async move |body: String| {
            let asked: Value = serde_json::from_str(&body).unwrap_or_default();
            if asked["SecretId"] == name {
                return (
                    StatusCode::OK,
                    Json(json!({"Name": name, "SecretString": value})),
                );
            }
            let message = format!("this role may read only {name}");
            let denial = json!({"__type": "AccessDeniedException", "Message": message});
            (StatusCode::BAD_REQUEST, Json(denial))
        };
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let endpoint = format!("http://{}", listener.local_addr()?);
        let server = axum::serve(listener, Router::new().fallback(answer));
        Ok(Self {
            endpoint,
            _task: Task::spawn(async { drop(server.await) }),
        })
    }
}
