//! A stand-in for Slack, PagerDuty and other receivers of JSON. It keeps what it accepts.

use std::sync::{Arc, Mutex};

use anyhow::Result;
use axum::http::{HeaderMap, StatusCode, Uri};
use serde_json::Value;

use crate::{lock, tls};

#[derive(Clone, Debug)]
pub struct Post {
    pub headers: HeaderMap,
    /// The body as it was sent, which is what a signature covers.
    pub text: String,
    pub json: Value,
}

#[derive(Clone, Copy, Debug, Default)]
pub enum Answer {
    #[default]
    Accept,
    /// This status, with a body that quotes the address, as error pages do.
    Refuse(u16),
    Hang,
}

#[derive(Default)]
struct State {
    answer: Answer,
    attempts: usize,
    posts: Vec<Post>,
}

pub struct Receiver {
    /// Its path stands for the secret part of a real receiver's address.
    pub url: String,
    state: Arc<Mutex<State>>,
    _server: tls::TlsServer,
}

impl Receiver {
    pub const PATH: &str = "/hooks/unguessable";

    pub async fn start() -> Result<Self> {
        let state = Arc::<Mutex<State>>::default();
        let shared = Arc::clone(&state);
        let on_post = async move |uri: Uri, headers: HeaderMap, text: String| {
            let answer = {
                let mut state = lock(&shared);
                state.attempts += 1;
                state.answer
            };
            match (answer, serde_json::from_str(&text)) {
                (Answer::Hang, _) => std::future::pending().await,
                (Answer::Refuse(status), _) => {
                    let status = StatusCode::from_u16(status).unwrap_or(StatusCode::BAD_GATEWAY);
                    (status, format!("cannot POST {uri}"))
                }
                (Answer::Accept, Err(_)) => (StatusCode::BAD_REQUEST, "invalid_payload".into()),
                (Answer::Accept, Ok(json)) => {
                    lock(&shared).posts.push(Post {
                        headers,
                        text,
                        json,
                    });
                    (StatusCode::OK, "ok".into())
                }
            }
        };
        let router = axum::Router::new().route(Self::PATH, axum::routing::post(on_post));
        let server = tls::serve(router).await?;
        Ok(Self {
            url: format!("{}{}", server.url, Self::PATH),
            state,
            _server: server,
        })
    }

    pub fn answer(&self, answer: Answer) {
        lock(&self.state).answer = answer;
    }

    /// How many posts have arrived, accepted or not.
    pub fn attempts(&self) -> usize {
        lock(&self.state).attempts
    }

    pub fn posts(&self) -> Vec<Post> {
        lock(&self.state).posts.clone()
    }
}
