//! The door in front of a Git host, where calls are counted and made to fail.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::Result;
use axum::body::Bytes;
use axum::extract::DefaultBodyLimit;
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use axum::response::{Html, IntoResponse, Response};
use axum::{Json, Router};
use futures::future::{BoxFuture, FutureExt};
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};

use crate::tls::{self, TlsServer};
use crate::{lock, pause, text};

#[derive(Clone, Debug)]
pub struct Call {
    pub method: Method,
    pub uri: Uri,
    pub headers: HeaderMap,
    pub body: Bytes,
    /// What it was answered with, once it has been.
    pub status: Option<StatusCode>,
    /// When it came or, once it has been, when it was answered.
    pub at: Instant,
}

impl Call {
    /// Whether it asks for a change to the repository.
    pub fn is_write(&self) -> bool {
        match self.uri.path().rsplit('/').next() {
            Some("graphql") => text(&self.json(), "/query").starts_with("mutation"),
            Some("access_tokens" | "markdown") => false,
            _ => self.method != Method::GET,
        }
    }

    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap_or_default()
    }

    pub fn header(&self, name: &str) -> &str {
        self.headers
            .get(name)
            .and_then(|value| value.to_str().ok())
            .unwrap_or_default()
    }

    pub(super) fn bearer(&self) -> &str {
        self.header("authorization")
            .strip_prefix("Bearer ")
            .unwrap_or_default()
    }

    pub(super) fn segments(&self) -> Vec<String> {
        let decode = |segment| percent_decode_str(segment).decode_utf8_lossy().into_owned();
        self.uri.path().split('/').skip(1).map(decode).collect()
    }

    pub(super) fn pairs(&self) -> impl Iterator<Item = (String, String)> {
        url::form_urlencoded::parse(self.uri.query().unwrap_or_default().as_bytes()).into_owned()
    }

    /// The value of a query parameter, or an empty one.
    pub(super) fn query(&self, name: &str) -> String {
        self.pairs()
            .collect::<HashMap<_, _>>()
            .remove(name)
            .unwrap_or_default()
    }

    /// The page of `items` that it asks for, with a link to the next, as GitHub and GitLab give.
    pub(super) fn page(&self, origin: &str, items: &[Value]) -> Response {
        let size = self
            .query("per_page")
            .parse()
            .unwrap_or(20_usize)
            .clamp(1, 100);
        let page = self.query("page").parse().unwrap_or(1_usize).max(1);
        let shown = Json(items.chunks(size).nth(page - 1).unwrap_or_default());
        if items.len() <= page * size {
            return shown.into_response();
        }
        let mut query = url::form_urlencoded::Serializer::new(String::new());
        query.extend_pairs(self.pairs().filter(|(name, _)| name != "page"));
        let link = format!(
            "<{origin}{}?{}&page={}>; rel=\"next\"",
            self.uri.path(),
            query.finish(),
            page + 1
        );
        ([("link", link)], shown).into_response()
    }
}

#[derive(Clone, Debug)]
pub enum Fault {
    /// 429, with `retry-after`.
    TooManyRequests {
        seconds: u64,
    },
    /// GitHub's secondary limit: 403, with `retry-after`.
    SecondaryLimit {
        seconds: u64,
    },
    /// GitHub's primary limit: 403, with none remaining until a time.
    QuotaSpent {
        seconds: i64,
    },
    /// 502.
    Down,
    /// 200, with a web page.
    Nonsense,
    /// The host does the work, and the caller gets a 504.
    LoseReply,
    Redirect(String),
    Reply(StatusCode, Value),
}

struct Rule {
    applies: Box<dyn Fn(&Call) -> bool + Send>,
    fault: Fault,
    is_lasting: bool,
}

/// The host's answer to a call. The host does nothing until it is awaited.
pub type Answer = BoxFuture<'static, Response>;
type Interceptor = Arc<dyn Fn(Call, Answer) -> Answer + Send + Sync>;

#[derive(Clone, Default)]
pub struct Traffic {
    interceptor: Arc<Mutex<Option<Interceptor>>>,
    calls: Arc<Mutex<Vec<Call>>>,
    rules: Arc<Mutex<Vec<Rule>>>,
    delay: Arc<Mutex<Duration>>,
}

impl Traffic {
    /// Every call that has been answered.
    pub fn calls(&self) -> Vec<Call> {
        lock(&self.calls).clone()
    }

    pub fn writes(&self) -> usize {
        lock(&self.calls)
            .iter()
            .filter(|call| call.is_write())
            .count()
    }

    /// Fails the next call for which `applies` holds.
    pub fn fail_once(&self, fault: Fault, applies: impl Fn(&Call) -> bool + Send + 'static) {
        lock(&self.rules).push(Rule {
            applies: Box::new(applies),
            fault,
            is_lasting: false,
        });
    }

    /// Fails every call for which `applies` holds, until [`Self::recover`].
    pub fn fail(&self, fault: Fault, applies: impl Fn(&Call) -> bool + Send + 'static) {
        lock(&self.rules).push(Rule {
            applies: Box::new(applies),
            fault,
            is_lasting: true,
        });
    }

    /// Holds every call for this long from now on.
    pub fn delay(&self, by: Duration) {
        *lock(&self.delay) = by;
    }

    /// Puts `around` between the door and the host, for every call that gets that far.
    pub fn intercept(&self, around: impl Fn(Call, Answer) -> Answer + Send + Sync + 'static) {
        *lock(&self.interceptor) = Some(Arc::new(around));
    }

    fn intercepted(&self, call: &Call, answer: Answer) -> Answer {
        match lock(&self.interceptor).clone() {
            Some(around) => around(call.clone(), answer),
            None => answer,
        }
    }

    pub fn recover(&self) {
        lock(&self.rules).clear();
    }

    fn fault_for(&self, call: &Call) -> Option<Fault> {
        let mut rules = lock(&self.rules);
        let index = rules.iter().position(|rule| (rule.applies)(call))?;
        Some(if rules[index].is_lasting {
            rules[index].fault.clone()
        } else {
            rules.remove(index).fault
        })
    }

    pub(super) async fn serve<F>(
        &self,
        host: impl Fn(Call) -> F + Clone + Send + Sync + 'static,
    ) -> Result<TlsServer>
    where
        F: Future<Output = Result<Response>> + Send + 'static,
    {
        let traffic = self.clone();
        let door = move |method, uri, headers, body| async move {
            let call = Call {
                method,
                uri,
                headers,
                body,
                status: None,
                at: Instant::now(),
            };
            pause(&traffic.delay).await;
            let fault = traffic.fault_for(&call);
            let answer = host(call.clone()).map(|answer| {
                answer.unwrap_or_else(|error| {
                    message(StatusCode::INTERNAL_SERVER_ERROR, &format!("{error:#}"))
                })
            });
            let response = match fault {
                None | Some(Fault::LoseReply) => traffic.intercepted(&call, answer.boxed()).await,
                Some(_) => Response::default(),
            };
            let response = fault.map_or(response, Fault::into_response);
            lock(&traffic.calls).push(Call {
                status: Some(response.status()),
                at: Instant::now(),
                ..call
            });
            response
        };
        tls::serve(
            Router::new()
                .fallback(door)
                .layer(DefaultBodyLimit::disable()),
        )
        .await
    }
}

pub(super) fn message(status: StatusCode, text: &str) -> Response {
    (status, Json(json!({"message": text}))).into_response()
}

/// Leads from the old name of a repository, with `rest` of the path, to `by_id`.
pub(super) fn moved(call: &Call, by_id: &str, rest: usize) -> Response {
    let segments: Vec<&str> = call.uri.path().split('/').collect();
    let path = [&[by_id], &segments[segments.len() - rest..]]
        .concat()
        .join("/");
    let query = call.uri.query().map(|query| format!("?{query}"));
    let location = [("location", path + &query.unwrap_or_default())];
    let status = if call.method == Method::GET {
        StatusCode::MOVED_PERMANENTLY
    } else {
        StatusCode::TEMPORARY_REDIRECT
    };
    (location, message(status, "Moved Permanently")).into_response()
}

impl IntoResponse for Fault {
    fn into_response(self) -> Response {
        match self {
            Self::TooManyRequests { seconds } => (
                StatusCode::TOO_MANY_REQUESTS,
                [("retry-after", seconds.to_string())],
                "Retry later",
            )
                .into_response(),
            Self::SecondaryLimit { seconds } => {
                let body = message(
                    StatusCode::FORBIDDEN,
                    "You have exceeded a secondary rate limit.",
                );
                ([("retry-after", seconds.to_string())], body).into_response()
            }
            Self::QuotaSpent { seconds } => {
                let reset = jiff::Timestamp::now().as_second() + seconds;
                let headers = [
                    ("x-ratelimit-remaining", "0".into()),
                    ("x-ratelimit-reset", reset.to_string()),
                ];
                (
                    headers,
                    message(StatusCode::FORBIDDEN, "API rate limit exceeded"),
                )
                    .into_response()
            }
            Self::Down => (StatusCode::BAD_GATEWAY, Html("<h1>Bad Gateway</h1>")).into_response(),
            Self::Nonsense => Html("<h1>Sign in</h1>").into_response(),
            Self::LoseReply => StatusCode::GATEWAY_TIMEOUT.into_response(),
            Self::Redirect(location) => {
                (StatusCode::FOUND, [("location", location)]).into_response()
            }
            Self::Reply(status, body) => (status, Json(body)).into_response(),
        }
    }
}
