//! Secrets that a workload shows never leave it.

use std::{
    io::{self, Write},
    sync::{Arc, Mutex},
};

use anyhow::{Result, ensure};
use kube::ResourceExt;
use serde_json::{Value, json};
use stanch_api::{
    FindingSource, Incident, IncidentPhase as Phase, Kind, Managed, RemediationPhase,
    SensitiveDataFinding, names,
};
use stanch_e2e::{
    Setup, World,
    fixtures::{self, SHOP},
};
use stanch_redact::SecretKind;
use stanch_sandbox::{
    eventually,
    git_host::{Merge, Provider},
    model::{Reply, ScriptedModel},
    receiver::Receiver,
};

use super::support::{
    Guarded, ROUTING_KEY, SIGNING_KEY, add_channel, add_issue_channel, all_sent, new_incident,
    responder_runs,
};

/// Every planted secret has this in it, and nothing else does.
const MARK: &str = "Zq7Xw9";

#[derive(Clone, Default)]
struct Log(Arc<Mutex<Vec<u8>>>);

impl Write for Log {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.lock().expect("no writer panics").write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn leaky_lines() -> [String; 9] {
    [
        format!("connecting to postgres://shop:{MARK}pass@db.shop.svc/orders"),
        format!("login failed: password={MARK}word"),
        format!("Authorization: Bearer {MARK}Tk81mPq02LsVb55NcRd3"),
        format!("cloning with ghp_{MARK}{}", "a1B2c3".repeat(5)),
        format!("started as serve --password {MARK}flag"),
        format!("\x1b]0;title\x07\x1b[36mpassword\x1b[0m={MARK}colour"),
        format!("GET /login?next=%2F%3Fpassword%3D{MARK}url"),
        format!("Cookie: sid={MARK}cookie"),
        format!("rejected {MARK}Tk81mPq02LsVb55NcRd3"),
    ]
}

/// Secrets in env values: one that looks like nothing, one in a URL, and one that is an argument.
fn leaky_deployment(name: &str) -> String {
    let env = format!(
        "          args: [--password, {MARK}argument]
          env:
            - {{name: DB_PASSWORD, value: {MARK}plain}}
            - {{name: SEED, value: {MARK}innocent}}
            - {{name: DB_URL, value: 'postgres://shop:{MARK}url@db/orders'}}
          resources:"
    );
    fixtures::deployment(name).replace("          resources:", &env)
}

async fn warn_about(world: &World, name: &str, reason: &str, message: &str) -> Result<()> {
    let workload = world
        .cluster
        .get("apps/v1", "Deployment", SHOP, name)
        .await?;
    let about = json!({
        "apiVersion": "apps/v1", "kind": "Deployment", "namespace": SHOP, "name": name, "uid": workload["metadata"]["uid"],
    });
    let event = json!({
        "apiVersion": "v1", "kind": "Event", "metadata": { "name": name, "namespace": SHOP },
        "involvedObject": about, "type": "Warning", "reason": reason, "message": message, "count": 50,
        "firstTimestamp": world.clock.now(), "lastTimestamp": world.clock.now(), "source": { "component": "operator" },
    });
    world.cluster.apply(&event.to_string()).await
}

/// All that Stanch has stored: its own kinds, and its ConfigMaps and Events.
async fn stored(world: &World) -> Result<String> {
    let mut objects: Vec<Value> = Vec::new();
    for kind in Kind::ALL {
        objects.extend(
            world
                .cluster
                .list(names::API_VERSION, &kind.to_string(), "")
                .await?,
        );
    }
    for kind in ["ConfigMap", "Event"] {
        objects.extend(
            world
                .cluster
                .list("v1", kind, names::SYSTEM_NAMESPACE)
                .await?,
        );
    }
    // A channel's spec is the admin's own writing.
    for object in &mut objects {
        object["spec"]
            .as_object_mut()
            .and_then(|spec| spec.remove("pagerDuty"));
    }
    Ok(json!(objects).to_string())
}

async fn listen_everywhere(world: &World) -> Result<(ScriptedModel, Vec<Receiver>)> {
    let model = ScriptedModel::start(|_| async { Reply::saying("{}") }).await?;
    let endpoint = json!({
        "apiVersion": names::API_VERSION, "kind": "LLMEndpoint", "metadata": { "name": "model" },
        "spec": { "provider": "OpenAI", "url": model.url, "model": "scripted", "caBundle": stanch_sandbox::tls::ca_pem() },
    });
    world.cluster.apply(&endpoint.to_string()).await?;
    let policy = json!({ "llmEndpointRef": "model", "minSeverityForInvestigation": "Low" });
    world
        .configure("InvestigationPolicy", "default", policy)
        .await?;
    let mut receivers = Vec::new();
    for sort in ["Slack", "PagerDuty", "Generic", "Teams", "Discord"] {
        let name = sort.to_lowercase();
        receivers.push(add_channel(world, &name, sort).await?);
        world
            .configure(
                "NotificationChannel",
                &name,
                json!({ "minSeverity": "Low" }),
            )
            .await?;
    }
    add_issue_channel(world, world.repo().endpoint()).await?;
    Ok((model, receivers))
}

async fn leak_everywhere(world: &World) -> Result<[Incident; 2]> {
    // In logs, on the way to a pull request.
    world.rolled_out("cart").await?;
    let behaviour = json!({ "needsMemory": "300Mi", "logs": leaky_lines() });
    world.node.behave(SHOP, "cart", &behaviour.to_string())?;
    world
        .request("cart", RemediationPhase::AwaitingApproval)
        .await?;
    // In env values alone, on the way to a model.
    warn_about(world, "quiet", "CacheCold", "the cache is cold").await?;
    world.incident("quiet", Phase::Hypothesized).await?;
    // In an Event, which blocks its incident until a person lets it go on.
    warn_about(world, "loud", "SyncFailed", &leaky_lines().join("; ")).await?;
    let blocked = world.incident("loud", Phase::ManualReviewRequired).await?;
    for finding in world.all::<SensitiveDataFinding>().await? {
        responder_runs(world, &format!("ack {}", finding.name_any()), 0).await?;
    }
    world.incident("loud", Phase::Hypothesized).await?;
    all_sent(world).await?;
    world
        .repo()
        .merge(world.repo().pull_requests().await?[0].number, Merge::Squash)
        .await?;
    world.advance_minutes(1);
    world.succeeds("cart").await?;
    let fixed = world.incident("cart", Phase::Resolved).await?;
    world.advance_minutes(5);
    all_sent(world).await?;
    Ok([blocked, fixed])
}

#[tokio::test]
async fn planted_secrets_reach_no_message_object_log_prompt_pull_request_or_notification()
-> Result<()> {
    let log = Log::default();
    let writer = log.clone();
    let logs = tracing_subscriber::fmt()
        .json()
        .with_env_filter("error,stanch=trace");
    // The test's runtime has one thread, so this takes all of this Stanch's lines and no other's.
    let _logging =
        tracing::subscriber::set_default(logs.with_writer(move || writer.clone()).finish());

    let manifests = ["cart", "quiet", "loud"].map(|name| (name, leaky_deployment(name)));
    let mut world = World::start(Setup::manifests(Provider::GitHub, manifests)).await?;
    world.stop_stanch();
    let stanch = Guarded::start(&world).await?;
    let (model, receivers) = listen_everywhere(&world).await?;
    let incidents = leak_everywhere(&world).await?;

    let mut printed = String::new();
    for incident in incidents {
        let explain = ["explain", &incident.name_any(), "--evidence"];
        printed += &String::from_utf8(world.cli(&explain).await?.stdout)?;
    }
    let prompts = eventually("the model has been asked about both", || async {
        let prompts = json!(
            model
                .calls()
                .iter()
                .map(|call| &call.body)
                .collect::<Vec<_>>()
        )
        .to_string();
        ensure!(
            prompts.contains("the cache is cold") && prompts.contains("SyncFailed"),
            "{prompts}"
        );
        Ok(prompts)
    })
    .await?;
    let repository = world.repo();
    let posts = receivers
        .iter()
        .flat_map(Receiver::posts)
        .map(|post| post.text);
    let queued = json!(*stanch.messages.lock().unwrap()).to_string();
    let logged = String::from_utf8(log.0.lock().unwrap().clone())?;
    let places = [
        ("queue messages", queued, "login failed"),
        ("objects", stored(&world).await?, "login failed"),
        ("logs", logged, "sent a message"),
        ("prompts", prompts, "login failed"),
        (
            "pull requests",
            format!("{:?}", repository.pull_requests().await?),
            "384Mi",
        ),
        (
            "issues",
            format!("{:?}", repository.issues().await?),
            "OOMKilled",
        ),
        (
            "notifications",
            posts.collect::<String>().replace(ROUTING_KEY, ""),
            "login failed",
        ),
        ("explanations", printed, "login failed"),
    ];
    let endpoint = repository.endpoint();
    let credentials = [
        &endpoint.token,
        &endpoint.issues_token,
        ROUTING_KEY,
        SIGNING_KEY,
        Receiver::PATH,
    ];
    for (place, text, proof_of_reach) in places {
        assert!(
            text.contains(proof_of_reach),
            "the {place} lack {proof_of_reach}: {text}"
        );
        for secret in credentials.iter().chain(&[MARK]) {
            let found = text
                .find(secret)
                .map(|at| &text[text.floor_char_boundary(at.saturating_sub(200))..at]);
            assert_eq!(found, None, "the {place} hold {secret}");
        }
    }
    Ok(())
}

#[tokio::test]
async fn what_only_may_be_a_secret_is_masked_and_stops_nothing() -> Result<()> {
    let manifests = [("cart", fixtures::deployment("cart"))];
    let world = World::start(Setup::manifests(Provider::GitHub, manifests)).await?;
    world.rolled_out("cart").await?;
    let doubtful = [
        "password=[FILTERED]".to_owned(),
        "self.token = self._fetch_token()".to_owned(),
        "fencing token=1842".to_owned(),
        format!("order 4{} shipped", "1".repeat(15)),
        format!("upload {MARK}Tk81mPq02LsVb55NcRd3 failed"),
    ];
    warn_about(&world, "cart", "SyncFailed", &doubtful.join("; ")).await?;
    let is_told = |incident: &Incident| incident.spec.reason == "SyncFailed";
    world.wait_for("the Event is an incident", is_told).await?;
    let behaviour = json!({ "needsMemory": "300Mi", "logs": doubtful });
    world.node.behave(SHOP, "cart", &behaviour.to_string())?;
    world
        .request("cart", RemediationPhase::AwaitingApproval)
        .await?;
    assert_eq!(world.all::<SensitiveDataFinding>().await?.len(), 0);
    let stored = stored(&world).await?;
    assert!(
        stored.contains("upload [REDACTED] failed") && !stored.contains(MARK),
        "{stored}"
    );
    Ok(())
}

#[tokio::test]
async fn a_finding_goes_with_its_workloads_namespace() -> Result<()> {
    let world = World::empty().await?;
    let _stanch = Guarded::start(&world).await?;
    world.cluster.create_namespace("preview").await?;
    let mut findings = Vec::new();
    for namespace in [SHOP, "preview"] {
        let mut subject = new_incident("leaky", "Memory")?.spec.subject;
        subject.namespace = Some(namespace.to_owned());
        let (source, kinds) = (FindingSource::Log, [SecretKind::Password]);
        let recorded =
            (world.api).record_finding(names::SYSTEM_NAMESPACE, &subject, source, &kinds);
        let name = recorded.await?.name_any();
        let is_followed =
            |it: &SensitiveDataFinding| it.name_any() == name && !it.state().wake_at.is_empty();
        world.wait_for("triage has seen it", is_followed).await?;
        findings.push(name);
    }
    let delete = ["delete", "namespace", "preview", "--wait=false"];
    world.cluster.kubectl(&delete).await?;

    let shown = String::from_utf8(world.cli(&["status"]).await?.stdout)?;
    assert!(
        shown.contains(&findings[0]) && !shown.contains(&findings[1]),
        "{shown}"
    );
    world.advance_minutes(11);
    eventually("only the other finding is left", || async {
        let left = world.all::<SensitiveDataFinding>().await?;
        let left: Vec<_> = left.iter().map(ResourceExt::name_any).collect();
        ensure!(left == findings[..1], "{left:?}");
        Ok(())
    })
    .await
}
