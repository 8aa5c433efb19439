//! A stand-in for Slack, PagerDuty and other receivers of JSON. It keeps what it accepts, and
//! answers as each of them does under its own path.

use std::sync::{Arc, Mutex};

use anyhow::Result;
use axum::http::{HeaderMap, StatusCode, Uri};
use serde_json::{Value, json};

use crate::{lock, tls};

#[derive(Clone, Debug)]
pub struct Post {
    /// What follows [`Receiver::PATH`], with the query.
    pub path: String,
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
    /// PagerDuty's open alerts, by dedup key.
    alerts: Vec<String>,
    pages: usize,
    /// Slack's messages as they now read. The timestamp of each is its position, from 1.
    messages: Vec<Value>,
}

const SLACK_CHANNEL_ID: &str = "C0SANDBOX";

impl State {
    fn take(&mut self, post: &Post) -> Result<(StatusCode, String), (StatusCode, String)> {
        let (path, query) = post.path.split_once('?').unwrap_or((&post.path, ""));
        let invalid = || (StatusCode::BAD_REQUEST, "invalid event".to_owned());
        let (event, payload) = (&post.json, &post.json["payload"]);
        match path {
            "" => Ok((StatusCode::OK, "ok".into())),
            Receiver::TEAMS => Ok((StatusCode::ACCEPTED, String::new())),
            Receiver::PAGER_DUTY => {
                let key = event["dedup_key"].as_str().ok_or_else(invalid)?.to_owned();
                let is_whole = ["summary", "source", "severity"]
                    .iter()
                    .all(|it| payload[it].is_string());
                match event["event_action"].as_str() {
                    Some("resolve") => self.alerts.retain(|open| *open != key),
                    Some("trigger") if is_whole && self.alerts.contains(&key) => {}
                    Some("trigger") if is_whole => {
                        self.alerts.push(key);
                        self.pages += 1;
                    }
                    _ => return Err(invalid()),
                }
                Ok((
                    StatusCode::ACCEPTED,
                    json!({ "status": "success" }).to_string(),
                ))
            }
            "/v2/change/enqueue" if payload["summary"].is_string() => Ok((
                StatusCode::ACCEPTED,
                json!({ "status": "success" }).to_string(),
            )),
            Receiver::DISCORD | "/api/v10/webhooks/1/token" if query.contains("wait=true") => {
                Ok((StatusCode::OK, json!({ "id": "1" }).to_string()))
            }
            // Without `wait`, Discord says nothing of a message that it does not save.
            Receiver::DISCORD | "/api/v10/webhooks/1/token" => {
                Err((StatusCode::NO_CONTENT, String::new()))
            }
            _ => {
                let method = path.strip_prefix("/slack/").ok_or_else(invalid)?;
                let answer = |body: Value| (StatusCode::OK, body.to_string());
                let refusal = |code| answer(json!({ "ok": false, "error": code }));
                self.slack(method, post).map(answer).map_err(refusal)
            }
        }
    }

    fn slack(&mut self, method: &str, post: &Post) -> Result<Value, &'static str> {
        let token = post.headers.get("authorization").ok_or("not_authed")?;
        if *token != format!("Bearer {}", Receiver::SLACK_TOKEN) {
            return Err("invalid_auth");
        }
        let channel = post.json["channel"].as_str();
        let number = match method {
            "auth.test" => return Ok(json!({ "ok": true })),
            "chat.postMessage"
                if matches!(channel, Some(SLACK_CHANNEL_ID | Receiver::SLACK_CHANNEL)) =>
            {
                self.messages.push(post.json.clone());
                self.messages.len()
            }
            // An edit does not take a channel's name.
            "chat.update" if channel == Some(SLACK_CHANNEL_ID) => {
                let ts = post.json["ts"]
                    .as_str()
                    .and_then(|ts| ts.strip_suffix(".000100"));
                let number = ts.and_then(|ts| ts.parse::<usize>().ok());
                let number = number.filter(|number| (1..=self.messages.len()).contains(number));
                let number = number.ok_or("message_not_found")?;
                self.messages[number - 1] = post.json.clone();
                number
            }
            "chat.postMessage" | "chat.update" => return Err("channel_not_found"),
            _ => return Err("unknown_method"),
        };
        Ok(json!({ "ok": true, "channel": SLACK_CHANNEL_ID, "ts": format!("{number}.000100") }))
    }
}

pub struct Receiver {
    /// Its path stands for the secret part of a real receiver's address.
    pub url: String,
    state: Arc<Mutex<State>>,
    _server: tls::TlsServer,
}

impl Receiver {
    pub const PATH: &str = "/hooks/unguessable";
    /// What to add to `url` for each service. With nothing, it is a Slack webhook or a generic one.
    pub const PAGER_DUTY: &str = "/v2/enqueue";
    pub const DISCORD: &str = "/api/webhooks/1/token";
    pub const TEAMS: &str = "/workflows/1";
    pub const SLACK_API: &str = "/slack";
    pub const SLACK_TOKEN: &str = "the-bot-alone-knows";
    pub const SLACK_CHANNEL: &str = "#incidents";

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
                    let path = uri.path_and_query().map_or("", |it| it.as_str());
                    let post = Post {
                        path: path.trim_start_matches(Self::PATH).to_owned(),
                        headers,
                        text,
                        json,
                    };
                    let mut state = lock(&shared);
                    let taken = state.take(&post);
                    if taken.is_ok() && !post.path.ends_with("auth.test") {
                        state.posts.push(post);
                    }
                    taken.unwrap_or_else(|refusal| refusal)
                }
            }
        };
        let router = axum::Router::new().fallback(axum::routing::post(on_post));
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

    /// How often PagerDuty would have woken someone, and how many of those alerts are open.
    pub fn pages(&self) -> (usize, usize) {
        let state = lock(&self.state);
        (state.pages, state.alerts.len())
    }

    /// The messages of the Slack channel as they now read, with the replies.
    pub fn slack_messages(&self) -> Vec<Value> {
        lock(&self.state).messages.clone()
    }

    pub fn posts(&self) -> Vec<Post> {
        lock(&self.state).posts.clone()
    }
}
