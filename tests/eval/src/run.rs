//! Running scenarios side by side on one cluster, with Stanch from the forwarder to the request.

use std::{sync::Arc, time::Duration};

use anyhow::{Context as _, Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use jiff::SignedDuration;
use serde_json::{Value, json};
use stanch_api::{
    Function, Incident, IncidentPhase, LLMEndpoint, Managed, PolicyAction, READY, Rules,
    names::SYSTEM_NAMESPACE,
};
use stanch_runtime::{Clock, Cluster, Context, Handler, queue::MemoryQueues};
use stanch_sandbox::{Node, eventually, within};

use crate::{
    observe::{Case, explained_incidents, namespace_of, observe},
    scenario::Scenario,
    score::Seen,
    stage::{AnyNode, Stage, repeat_events},
};

/// The clock is moved past every threshold of the default DetectionPolicy, a little at a time, so
/// that a slow start is seen while it lasts.
const TICKS: u32 = 64;
const TICK: SignedDuration = SignedDuration::from_secs(15);
/// Real time for the control plane and the functions to act on each tick.
const TICK_PAUSE: Duration = Duration::from_millis(400);
const STAGED_AT_ONCE: usize = 16;
const MODEL_PATIENCE: Duration = Duration::from_hours(1);

pub struct Setup {
    /// An LLMEndpoint, and any Secret that it needs, as YAML.
    pub endpoint: Option<String>,
    pub rules: Rules,
}

/// Gives what was seen in each scenario on the node stand-in, in their order.
pub async fn run(scenarios: &[Scenario], setup: &Setup) -> Result<Vec<Seen>> {
    let sandbox = stanch_sandbox::Cluster::start(&crds()).await?;
    let clock = Clock::default();
    with_stanch(&sandbox, &clock, setup, async |cluster| {
        let _node = stage(&sandbox, &clock, scenarios).await?;
        for _ in 0..TICKS {
            tokio::time::sleep(TICK_PAUSE).await;
            settle(cluster).await?;
            clock.advance(TICK);
            repeat_events(cluster, clock.now()).await?;
        }
        settle(cluster).await?;
        let numbered: Vec<_> = scenarios.iter().enumerate().collect();
        let incidents = explained_incidents(cluster, &numbered).await?;
        let mut all = Vec::new();
        for case in numbered {
            all.push(observe(cluster, &incidents, case).await?);
        }
        Ok(all)
    })
    .await
}

pub(crate) fn crds() -> String {
    let crds = stanch_api::crds::all();
    let crds: Vec<_> = crds.iter().map(Value::to_string).collect();
    crds.join("\n---\n")
}

/// Runs Stanch in this process for as long as `work` takes.
pub(crate) async fn with_stanch<T>(
    sandbox: &stanch_sandbox::Cluster,
    clock: &Clock,
    setup: &Setup,
    work: impl AsyncFnOnce(&Cluster) -> Result<T>,
) -> Result<T> {
    sandbox.install_keda_crds().await?;
    sandbox.create_namespace(SYSTEM_NAMESPACE).await?;
    let kubeconfig = kube::config::Kubeconfig::read_from(sandbox.kubeconfig())?;
    let cluster = Cluster::new(kube::Config::try_from(kubeconfig)?)?;
    let forwarder = stanch_forwarder::run(
        cluster.clone(),
        Arc::new(functions(&cluster, clock)),
        clock.clone(),
        stanch_forwarder::Options::default(),
    );
    let scenes = async {
        configure(sandbox, &cluster, setup).await?;
        work(&cluster).await
    };
    tokio::select! {
        stopped = Box::pin(forwarder) => Err(stopped.err().context("the forwarder stopped")?),
        done = Box::pin(scenes) => done,
    }
}

/// A request is scored as if it were its pull request, so nothing carries one out.
fn functions(cluster: &Cluster, clock: &Clock) -> MemoryQueues {
    MemoryQueues::new(Function::CONSUMERS.map(|function| {
        let context = Context {
            function,
            cluster: cluster.clone(),
            clock: clock.clone(),
        };
        match function {
            Function::Detect => Handler::new(context, stanch_detect::handle),
            Function::Config => Handler::new(context, stanch_config::handle),
            Function::Triage => Handler::new(context, stanch_triage::handle),
            Function::Investigate => Handler::new(context, stanch_investigate::handle),
            _ => Handler::new(context, |_, _| async { Ok(()) }),
        }
    }))
}

fn resource(kind: &str, name: &str, spec: &Value) -> String {
    let metadata = json!({ "name": name, "namespace": SYSTEM_NAMESPACE });
    json!({ "apiVersion": "stanch.dev/v1alpha1", "kind": kind, "metadata": metadata, "spec": spec })
        .to_string()
}

async fn configure(
    sandbox: &stanch_sandbox::Cluster,
    cluster: &Cluster,
    setup: &Setup,
) -> Result<()> {
    let mut policy = json!({
        "minSeverityForInvestigation": "Low", "rules": setup.rules, "maxTokensPerDay": 5_000_000,
    });
    if let Some(manifests) = &setup.endpoint {
        sandbox.apply(manifests).await?;
        let endpoint = eventually("the LLMEndpoint is checked", || async {
            let all: Vec<LLMEndpoint> = cluster.list(None, "").await?;
            let endpoint = all.into_iter().next().context("the file holds none")?;
            ensure!(!endpoint.state().conditions.is_empty(), "it has no status");
            Ok(endpoint)
        })
        .await?;
        let problem = endpoint.state().conditions.get(READY);
        let problem = problem.map_or("", |ready| ready.message.as_str());
        ensure!(
            endpoint.is_ready(),
            "the LLMEndpoint is not Ready: {problem}"
        );
        policy["llmEndpointRef"] = endpoint.metadata.name.into();
    }
    let policy = resource("InvestigationPolicy", "default", &policy);
    let watch = resource("SREWatch", "all", &json!({}));
    sandbox.apply(&format!("{policy}\n---\n{watch}")).await
}

/// Every scenario may use every action, so that nothing but the diagnosis keeps a wrong one back.
fn permission(namespace: &str, allow: &[PolicyAction]) -> String {
    let mut spec = json!({
        "requestNamespaces": [SYSTEM_NAMESPACE],
        "targets": { "namespaces": [namespace] },
        "actions": [
            { "type": "SetContainerMemoryLimit", "setContainerMemoryLimit": { "min": "16Mi", "max": "4Gi" } },
            { "type": "AdjustHpaMaxReplicas", "adjustHpaMaxReplicas": { "max": 20 } },
            { "type": "AdjustKedaMaxReplicas", "adjustKedaMaxReplicas": { "max": 20 } },
            { "type": "RollbackImage", "rollbackImage": {} },
        ],
        "gitOps": { "repositoryRef": "gitops", "allowedPaths": ["apps/**"] },
    });
    for action in spec["actions"].as_array_mut().into_iter().flatten() {
        if let Some(own) = allow.iter().find(|own| json!(own.r#type) == action["type"]) {
            *action = json!(own);
        }
    }
    resource("RemediationPolicy", namespace, &spec)
}

/// Takes a scenario's steps in a namespace of its own.
pub(crate) async fn play(
    sandbox: &stanch_sandbox::Cluster,
    node: AnyNode<'_>,
    clock: &Clock,
    (index, scenario): Case<'_>,
) -> Result<()> {
    let (namespace, clock) = (&namespace_of(index), clock.clone());
    sandbox.create_namespace(namespace).await?;
    sandbox
        .apply(&permission(namespace, &scenario.allow))
        .await?;
    let stage = Stage {
        cluster: sandbox,
        node,
        clock: Arc::new(move || clock.now()),
        namespace,
    };
    let played = stage.play(&scenario.steps).await;
    played.with_context(|| format!("cannot stage {}", scenario.name))
}

async fn stage(
    sandbox: &stanch_sandbox::Cluster,
    clock: &Clock,
    scenarios: &[Scenario],
) -> Result<Node> {
    let its_clock = clock.clone();
    let node = Node::start(sandbox, Arc::new(move || its_clock.now())).await?;
    let cases = scenarios.iter().enumerate();
    let plays = cases.map(|case| play(sandbox, AnyNode::StandIn(&node), clock, case));
    let plays = stream::iter(plays).buffer_unordered(STAGED_AT_ONCE);
    plays.try_collect::<()>().await?;
    Ok(node)
}

/// Waits for the investigations in progress, so that a slow model is not overtaken by the clock.
async fn settle(cluster: &Cluster) -> Result<()> {
    within(MODEL_PATIENCE, "the investigations end", || async {
        let busy = "stanch.dev/phase=Investigating";
        let incidents: Vec<Incident> = cluster.list(None, busy).await?;
        let is_busy = |incident: &Incident| incident.state().phase == IncidentPhase::Investigating;
        ensure!(!incidents.iter().any(is_busy), "some go on");
        Ok(())
    })
    .await
}
