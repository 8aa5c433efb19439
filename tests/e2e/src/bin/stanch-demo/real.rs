//! The story on a real node, where Stanch is the chart's pod and the kernel does the killing.

use std::time::Instant;

use anyhow::{Context as _, Result, ensure};
use k8s_openapi::api::core::v1::Pod;
use kube::{Api, ResourceExt, api::ListParams};
use stanch_api::names::SYSTEM_NAMESPACE;
use stanch_e2e::{World, fixtures::SHOP};
use stanch_sandbox::{
    RealNode, eventually,
    real_node::{self, Image, NODE_ADDRESS, Options},
};

use crate::story::{CONTROL_PLANE, NEED_MIB, Story, WORKLOAD, heading};

/// Checkout's need grows once something listens on this port of the node.
const RUSH_PORT: u16 = 7000;
const LOADED: &str = "all carts are loaded";

pub async fn demo() -> Result<World<RealNode>> {
    real_node::prepare(&Options::default())?;
    println!("{CONTROL_PLANE}");
    println!(
        "The node is a virtual machine with a real kubelet. Flux's controllers are stand-ins."
    );
    let starting = Instant::now();
    let world = World::boot().await?;
    if let Err(error) = run(&world, starting).await {
        print_state(&world).await;
        return Err(error);
    }
    Ok(world)
}

async fn run(world: &World<RealNode>, starting: Instant) -> Result<()> {
    let booted = starting.elapsed().as_secs_f64();
    println!("The node is Ready after {booted:.1} s.");
    println!("Installing Stanch with helm install, under Pod Security restricted.");
    let checkout = checkout_image().await?;
    tokio::try_join!(world.deliver_shop(&checkout), world.install_chart())?;
    world.rolled_out(WORKLOAD).await?;

    let story = Story::begin(world, starting);
    let rush = format!("httpd -p {RUSH_PORT} -h /root");
    world.node.shell(&rush).await?;
    let kill = eventually("the kernel has killed checkout", || {
        let search =
            "dmesg | grep -m1 -o 'Memory cgroup out of memory: Killed process [0-9]* (app)'";
        world.node.shell(search)
    })
    .await?;
    story.say("kernel", kill.trim());
    story.tell().await?;

    heading("6. What runs on the node");
    for (name, limit) in steady_pods(world, SHOP).await? {
        let log = world.node.logs(SHOP, &name, "app", false).await?;
        ensure!(log.contains(LOADED), "{name} has only logged {log:?}");
        let holds = format!("{name} holds {NEED_MIB}Mi under a limit of {limit}");
        story.say("node", format!("{holds}, and has never restarted"));
    }
    for (name, _) in steady_pods(world, SYSTEM_NAMESPACE).await? {
        story.say(
            "node",
            format!("{name} runs Stanch, and has never restarted"),
        );
    }
    Ok(())
}

async fn checkout_image() -> Result<Image> {
    let (rush, need) = (format!("{NODE_ADDRESS}:{RUSH_PORT}"), NEED_MIB.to_string());
    let steps = [
        "app",
        "await",
        &rush,
        "say",
        "loading carts",
        "eat",
        &need,
        "say",
        LOADED,
    ];
    Ok(Image::app().await?.entrypoint(&steps))
}

/// The name and memory limit of each pod. Fails unless all are ready and in their first run.
async fn steady_pods(world: &World<RealNode>, namespace: &str) -> Result<Vec<(String, String)>> {
    let pods = Api::<Pod>::namespaced(world.cluster.client(), namespace);
    let pods = pods.list(&ListParams::default()).await?.items;
    ensure!(!pods.is_empty(), "{namespace} has no pod");
    let describe = |pod: &Pod| {
        let name = pod.name_any();
        let status = || pod.status.as_ref()?.container_statuses.as_ref()?.first();
        let status = status().with_context(|| format!("{name} has not started"))?;
        let is_steady = status.ready && status.restart_count == 0;
        ensure!(is_steady, "{name} has not run steadily: {status:?}");
        let limit = || status.resources.as_ref()?.limits.as_ref()?.get("memory");
        let limit = limit().with_context(|| format!("{name} has no memory limit"))?;
        Ok((name, limit.0.clone()))
    };
    pods.iter().map(describe).collect()
}

/// What helps to explain a failure, as far as it can still be read.
async fn print_state(world: &World<RealNode>) {
    let own_log = format!("logs deployment/stanch --namespace {SYSTEM_NAMESPACE}");
    for query in ["get pods,events -A", "get incidents -A", &own_log] {
        let arguments: Vec<_> = query.split(' ').collect();
        let printed = world.cluster.kubectl(&arguments).await;
        eprintln!("{}", printed.unwrap_or_else(|error| error.to_string()));
    }
}
