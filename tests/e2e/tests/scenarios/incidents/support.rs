//! Identities, channels and hand-made incidents for these scenarios.

use std::{
    path::Path,
    sync::{Arc, Mutex},
};

use anyhow::{Result, ensure};
use kube::config::{KubeConfigOptions, Kubeconfig};
use serde_json::{Value, json};
use stanch_api::{Function, Incident, Managed, Message, NotificationChannel, names};
use stanch_e2e::{World, fixtures::SHOP};
use stanch_runtime::{
    Cluster, ClusterError,
    queue::{MemoryQueues, Queues, Unsent},
};
use stanch_sandbox::{
    eventually, process,
    receiver::{Post, Receiver},
    tls,
};
use tokio::task::JoinSet;

pub const ADMISSION_POLICY: &str =
    include_str!("../../../../../infra/helm/stanch/files/admission-policy.yaml");
pub const ROUTING_KEY: &str = "R0UT1NGKEY0123456789abcdefghijkl";
pub const SIGNING_KEY: &str = "only-the-receiver-knows";
pub const RESPONDER: &str = "on-call";
pub const EMBEDDED_HOST: &str = "system:serviceaccount:stanch-system:stanch";

/// Lets every function write every status, so that only the admission policy refuses.
pub async fn widen_roles(world: &World) -> Result<()> {
    let role =
        "{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: wide},
        rules: [{apiGroups: [stanch.dev], resources: ['*'], verbs: ['*']}]}";
    world.cluster.apply(role).await?;
    let groups = Function::CONSUMERS.map(|function| format!("--group=stanch:{function}"));
    let mut bind = vec![
        "create",
        "clusterrolebinding",
        "wide",
        "--clusterrole=wide",
        "--user",
        EMBEDDED_HOST,
    ];
    bind.extend(groups.iter().map(String::as_str));
    world.cluster.kubectl(&bind).await.map(drop)
}

async fn client_of(kubeconfig: &Path) -> Result<Cluster> {
    let file = Kubeconfig::read_from(kubeconfig)?;
    let config = kube::Config::from_custom_kubeconfig(file, &KubeConfigOptions::default()).await?;
    Ok(Cluster::new(config)?)
}

/// A client of that user, whose one group has the same name.
pub async fn acting_as(world: &World, name: &str) -> Result<Cluster> {
    client_of(&world.cluster.user_kubeconfig(name, Some(name)).await?).await
}

/// Installs the chart's admission policies and roles, and waits until the API server acts on them.
pub async fn install_guards(world: &World) -> Result<()> {
    stanch_e2e::chart::Mode::Lambda
        .install_access(&world.cluster)
        .await?;
    let bind = [
        "create",
        "clusterrolebinding",
        RESPONDER,
        "--clusterrole=stanch-responder",
        "--user",
        RESPONDER,
    ];
    world.cluster.kubectl(&bind).await?;
    let probe = world.api.create(&new_incident("probe", "Other")?).await?;
    let responder = acting_as(world, RESPONDER).await?;
    eventually("the admission policy is enforced", || async {
        let patch = json!({ "status": { "count": world.clock.now().as_microsecond() } });
        let written = responder.patch_status(&probe, patch).await;
        ensure!(
            matches!(&written, Err(ClusterError::Forbidden(why)) if why.contains("status.count")),
            "{written:?}"
        );
        Ok(())
    })
    .await?;
    Ok(world.api.delete(&probe).await?)
}

struct Tapped {
    queues: MemoryQueues,
    seen: Arc<Mutex<Vec<Message>>>,
}

#[async_trait::async_trait]
impl Queues for Tapped {
    async fn send(&self, to: Function, messages: Vec<Message>) -> Result<(), Unsent> {
        self.seen
            .lock()
            .expect("no sender panics")
            .extend(messages.iter().cloned());
        self.queues.send(to, messages).await
    }
}

/// Stanch under the admission policy, each function as its own group, for as long as this is held.
pub struct Guarded {
    /// Every message that has been queued.
    pub messages: Arc<Mutex<Vec<Message>>>,
    _forwarder: JoinSet<Result<()>>,
}

impl Guarded {
    pub async fn start(world: &World) -> Result<Self> {
        install_guards(world).await?;
        let mut handlers = Vec::new();
        for function in Function::CONSUMERS {
            let cluster = acting_as(world, &format!("stanch:{function}")).await?;
            let all = stanch::embedded::handlers(&cluster, &world.clock);
            handlers.extend(
                all.into_iter()
                    .filter(|handler| handler.function() == function),
            );
        }
        let messages = Arc::default();
        let queues = Arc::new(Tapped {
            queues: MemoryQueues::new(handlers),
            seen: Arc::clone(&messages),
        });
        let (cluster, clock) = (world.api.clone(), world.clock.clone());
        let mut forwarder = JoinSet::new();
        let options = stanch::embedded::Options::default().forwarder;
        forwarder.spawn(Box::pin(stanch_forwarder::run(
            cluster, queues, clock, options,
        )));
        Ok(Self {
            messages,
            _forwarder: forwarder,
        })
    }
}

/// Runs `stanch` with the responder role, checks its exit status, and returns all that it printed.
pub async fn responder_runs(world: &World, arguments: &str, status: i32) -> Result<String> {
    let mut command = process::product_command("stanch")?;
    command.env(
        "KUBECONFIG",
        world.cluster.user_kubeconfig(RESPONDER, None).await?,
    );
    command.args(arguments.split(' '));
    let output = process::output(command).await?;
    let printed = String::from_utf8([output.stdout, output.stderr].concat())?;
    eprintln!("$ stanch {arguments}\n{printed}");
    ensure!(
        output.status.code() == Some(status),
        "stanch {arguments}: {}: {printed}",
        output.status
    );
    Ok(printed)
}

/// An incident of the Deployment of the same name, in `stanch-system`, with no status yet.
pub fn new_incident(name: &str, class: &str) -> Result<Incident> {
    let mut incident: Incident = serde_json::from_value(json!({
        "metadata": { "name": name, "namespace": names::SYSTEM_NAMESPACE },
        "spec": {
            "fingerprint": format!("sha256:{}", names::sha256_hex(name.as_bytes())),
            "subject": { "apiVersion": "apps/v1", "kind": "Deployment", "namespace": SHOP, "name": name },
            "reason": "Trouble", "symptom": "it is in trouble", "signalClass": class,
        },
    }))?;
    incident.metadata.labels = Some(incident.spec.subject.workload_labels());
    Ok(incident)
}

/// Does what `detect` does at a first signal.
pub async fn open_incident(
    world: &World,
    name: &str,
    class: &str,
    severity: &str,
) -> Result<Incident> {
    let incident = world.api.create(&new_incident(name, class)?).await?;
    let now = world.clock.now();
    let status = json!({
        "severity": severity, "count": 1, "firstSeen": now, "lastSeen": now, "wakeAt": { "triage": now },
    });
    Ok(world
        .api
        .patch_status(&incident, json!({ "status": status }))
        .await?)
}

pub async fn apply_channel(
    world: &World,
    name: &str,
    mut spec: Value,
    secrets: Value,
) -> Result<()> {
    spec["caBundle"] = json!(tls::ca_pem());
    world
        .grant_secret(stanch_api::Function::Notify, name)
        .await?;
    let secret = json!({
        "apiVersion": "v1", "kind": "Secret",
        "metadata": { "name": name, "namespace": names::SYSTEM_NAMESPACE }, "stringData": secrets,
    });
    world.cluster.apply(&secret.to_string()).await?;
    let channel = json!({
        "apiVersion": names::API_VERSION, "kind": "NotificationChannel", "metadata": { "name": name }, "spec": spec,
    });
    world.cluster.apply(&channel.to_string()).await
}

/// A channel, and its receiver. `sort` is Slack, SlackBot, PagerDuty, or a webhook's format.
pub async fn add_channel(world: &World, name: &str, sort: &str) -> Result<Receiver> {
    let receiver = Receiver::start().await?;
    let key = |key: &str| json!({ "name": name, "key": key });
    let url = receiver.url.clone()
        + match sort {
            "SlackBot" => Receiver::SLACK_API,
            "PagerDuty" => Receiver::PAGER_DUTY,
            "Discord" => Receiver::DISCORD,
            "Teams" => Receiver::TEAMS,
            _ => "",
        };
    let spec = match sort {
        "SlackBot" => {
            let bot = json!({ "tokenSecretRef": key("token"), "channel": Receiver::SLACK_CHANNEL, "apiURL": url });
            json!({ "type": "Slack", "slack": { "bot": bot } })
        }
        "Slack" => json!({ "type": sort, "slack": { "urlSecretRef": key("url") } }),
        "PagerDuty" => {
            json!({ "type": sort, "pagerDuty": { "routingKeySecretRef": key("routing"), "url": url } })
        }
        format => json!({
            "type": "Webhook",
            "webhook": { "format": format, "urlSecretRef": key("url"), "signingSecretRef": key("signing") },
        }),
    };
    // As `echo` would have saved it.
    let url = format!("{url}\n");
    let secrets = json!({ "url": url, "routing": ROUTING_KEY, "signing": SIGNING_KEY, "token": Receiver::SLACK_TOKEN });
    apply_channel(world, name, spec, secrets).await?;
    Ok(receiver)
}

pub async fn add_issue_channel(
    world: &World,
    endpoint: &stanch_sandbox::git_host::Endpoint,
) -> Result<()> {
    let issues = json!({
        "provider": format!("{:?}", endpoint.provider), "url": endpoint.clone_url.trim_end_matches(".git"),
        "apiURL": endpoint.api_url, "tokenSecretRef": { "name": "issues" },
    });
    let spec = json!({ "type": "GitIssue", "gitIssue": issues });
    apply_channel(
        world,
        "issues",
        spec,
        json!({ "token": endpoint.issues_token }),
    )
    .await
}

/// Waits for a condition that a timer stands before. The clock runs fast only while a message
/// waits for its time, so a slow machine cannot make Stanch give up on anything else.
pub async fn in_time<T, F>(world: &World, what: &str, attempt: impl Fn() -> F) -> Result<T>
where
    F: Future<Output = Result<T>>,
{
    eventually(what, || async {
        let outcome = attempt().await;
        if outcome.is_err() {
            let now = world.clock.now();
            let incidents = world.all::<Incident>().await?;
            let channels = world.all::<NotificationChannel>().await?;
            let of_incidents = incidents.iter().map(Managed::wake_at);
            let wakes = of_incidents.chain(channels.iter().map(Managed::wake_at));
            let next = wakes.filter_map(|wakes| wakes.get(Function::Notify)).min();
            let wait = next.map(|at| at.duration_since(now));
            if let Some(wait) = wait.filter(|wait| wait.is_positive() && wait.as_secs() <= 30) {
                world.clock.advance(wait);
            }
        }
        outcome
    })
    .await
}

/// Waits until the receiver has had `count` messages, and no more.
pub async fn posts(world: &World, receiver: &Receiver, count: usize) -> Result<Vec<Post>> {
    let posts = in_time(world, &format!("{count} messages have arrived"), || async {
        let posts = receiver.posts();
        ensure!(posts.len() >= count, "there are {posts:?}");
        Ok(posts)
    })
    .await?;
    ensure!(posts.len() == count, "too many: {posts:?}");
    Ok(posts)
}

/// Waits for a message that holds `text`, and gives how many have then arrived. A Critical fault
/// does not wait for its diagnosis, so on a slow machine there is one more.
pub async fn told(world: &World, receiver: &Receiver, text: &str) -> Result<usize> {
    in_time(world, &format!("a message says {text}"), || async {
        let posts = receiver.posts();
        ensure!(posts.iter().any(|it| it.text.contains(text)), "{posts:?}");
        Ok(posts.len())
    })
    .await
}

/// Waits until no channel is owed anything.
pub async fn all_sent(world: &World) -> Result<()> {
    in_time(world, "nothing is owed", || async {
        let incidents = world.all::<Incident>().await?;
        let owing = incidents.iter().find(|incident| incident.state().unsent);
        ensure!(
            owing.is_none(),
            "{:?}",
            owing.map(|i| &i.state().notifications)
        );
        Ok(())
    })
    .await
}
