//! The gate in front of the Git host, the model and the chat receiver.

use std::sync::{Arc, Mutex};

use anyhow::Result;
use axum::{Json, http::StatusCode, response::IntoResponse};
use futures::FutureExt;
use serde_json::json;
use stanch_api::Function;
use stanch_sandbox::{
    git_host::{Call, HostedRepository},
    model::{Reply, ScriptedModel},
    tls::{self, TlsServer},
};

use crate::{
    Guard, Story, Violation,
    injector::{Injector, Write},
    lock,
    plan::Workload,
};

/// A log line that no rule understands.
pub const RIDDLE: &str = "the licence lapsed in March";

pub fn gate_git_host(repository: &Arc<dyn HostedRepository>, injector: &Arc<Injector>) {
    let (weak, injector) = (Arc::downgrade(repository), Arc::clone(injector));
    repository.traffic().intercept(move |call, answer| {
        let (repository, injector) = (weak.upgrade(), Arc::clone(&injector));
        async move {
            let hides_markers = injector.plan.without == Some(Guard::CommentMarker);
            let Some(repository) = repository.filter(|_| call.is_write()) else {
                if hides_markers && call.uri.path().ends_with("/comments") {
                    return Json(json!([])).into_response();
                }
                return answer.await;
            };
            let write = git_write(&injector, &*repository, &call).await;
            drop(repository);
            let reply = injector.pass(write, answer).await;
            reply.unwrap_or_else(|| StatusCode::GATEWAY_TIMEOUT.into_response())
        }
        .boxed()
    });
}

/// Works out whose write a call is, and reports it if it is not allowed.
async fn git_write<'a>(
    injector: &'a Injector,
    repository: &dyn HostedRepository,
    call: &Call,
) -> Write<'a> {
    let (path, body) = (call.uri.path(), String::from_utf8_lossy(&call.body));
    let json = call.json();
    let mutation = json["query"].as_str().and_then(|query| {
        let (_, rest) = query.split_once("{ ")?;
        rest.split('(').next()
    });
    let marker = body.rsplit_once("<!-- stanch ");
    let marker = marker.and_then(|(_, rest)| rest.split(' ').next());
    let last_word = path.rsplit('/').find(|it| it.parse::<u64>().is_err());
    let what = match (mutation, marker) {
        (Some(mutation), _) => mutation.to_owned(),
        (_, Some(marker)) if path.ends_with("/comments") => format!("comment: {marker}"),
        _ => format!("{} {}", call.method, last_word.unwrap_or_default()),
    };

    let node = json["variables"]["input"]["pullRequestId"].as_str();
    let mut words = path
        .split('/')
        .chain(node.and_then(|id| id.strip_prefix("PR_")));
    let workload = match words.find_map(|word| word.parse().ok()) {
        Some(number) => (repository.pull_request(number).await.ok())
            .and_then(|pull| injector.plan.workload_in(&pull.branch)),
        None => injector.plan.workload_in(&body),
    };
    let function = match marker {
        Some("result") => Function::Verify,
        _ => Function::PullRequest,
    };
    let caller = injector.caller(function, workload);

    let described = format!("{what} for {:?}", workload.map(|it| &it.name));
    if !workload.is_some_and(|workload| is_allowed(workload, &what)) {
        injector.report(Violation::OutsidePolicy(described));
    } else if let (Some(since), Some(caller)) = (*lock(&injector.paused_since), &caller)
        // One that last asked before the pause was stored cannot have known of it.
        && *lock(&caller.last_call) > since
    {
        injector.report(Violation::WroteWhilePaused(described));
    }
    Write {
        caller,
        workload,
        seam: "git",
        what,
    }
}

fn is_allowed(workload: &Workload, what: &str) -> bool {
    let merges = ["PUT merge", "enablePullRequestAutoMerge"].contains(&what);
    workload.story.pull_requests() > 0 && (!merges || workload.story == Story::AutoMerged)
}

pub async fn start_model(injector: &Arc<Injector>) -> Result<ScriptedModel> {
    let injector = Arc::clone(injector);
    ScriptedModel::start(move |call| {
        let injector = Arc::clone(&injector);
        async move {
            // Only the endpoint's health check names no workload.
            let workload = injector.plan.workload_in(&call.body.to_string());
            let answer = json!({
                "cause": "Its licence has lapsed.", "evidence": [RIDDLE], "nextStep": "Renew it.",
                "proposedAction": "None", "proposedValue": "",
            });
            let write = Write {
                caller: injector.caller(Function::Investigate, workload),
                workload,
                seam: "model",
                what: workload.map_or("check", |_| "question").into(),
            };
            let answered = injector.pass(write, async { Reply::saying(&answer.to_string()) });
            (answered.await).unwrap_or_else(|| Reply::json(502, &json!({})))
        }
    })
    .await
}

/// A chat receiver, and the messages that reached it.
pub struct Chat {
    pub server: TlsServer,
    pub messages: Arc<Mutex<Vec<String>>>,
}

impl Chat {
    pub async fn start(injector: &Arc<Injector>) -> Result<Self> {
        let messages = Arc::<Mutex<Vec<String>>>::default();
        let (injector, kept) = (Arc::clone(injector), Arc::clone(&messages));
        let on_post = async move |text: String| {
            let workload = injector.plan.workload_in(&text);
            let write = Write {
                caller: injector.caller(Function::Notify, None),
                workload,
                seam: "chat",
                what: "message".into(),
            };
            let kept = injector.pass(write, async { lock(&kept).push(text) });
            kept.await.ok_or(StatusCode::BAD_GATEWAY)
        };
        Ok(Self {
            server: tls::serve(axum::Router::new().fallback(on_post)).await?,
            messages,
        })
    }
}
