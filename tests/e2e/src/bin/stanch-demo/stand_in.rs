//! The story on the stand-in node, with Stanch's processes on this machine.

use std::time::Instant;

use anyhow::Result;
use stanch_e2e::{Host, Setup, World, fixtures::SHOP};
use stanch_sandbox::{LambdaHost, Process};

use crate::story::{CONTROL_PLANE, NEED_MIB, Story, WORKLOAD};

pub async fn demo(host: Host) -> Result<World> {
    println!("{CONTROL_PLANE}");
    println!("The node and Flux's controllers are stand-ins.");
    println!(
        "{}",
        match host {
            Host::Lambda =>
                "Stanch runs as the forwarder, SQS FIFO queues (fauxqs) and nine Lambda binaries (cargo lambda watch).",
            _ => "Stanch runs as one process: stanch run.",
        }
    );
    let starting = Instant::now();
    let world = World::start(Setup {
        host,
        ..Setup::default()
    })
    .await?;
    world.rolled_out(WORKLOAD).await?;

    let story = Story::begin(&world, starting);
    let need = format!("needsMemory: {NEED_MIB}Mi");
    world.node.behave(SHOP, WORKLOAD, &need)?;
    story.tell().await.inspect_err(|_| print_logs(&world))?;
    if let Some(lambda) = &world.stanch.lambda {
        print_invocations(lambda);
    }
    Ok(world)
}

fn print_logs(world: &World) {
    let (process, lambda) = (&world.stanch.process, &world.stanch.lambda);
    let functions = lambda.iter().flat_map(|lambda| lambda.logs().into_values());
    for log in process.iter().map(Process::log).chain(functions) {
        eprint!("{log}");
    }
}

fn print_invocations(lambda: &LambdaHost) {
    let invocations: Vec<_> = lambda
        .traffic()
        .iter()
        .map(|(name, seen)| {
            let name = name.trim_start_matches("stanch-");
            format!("{name} {}", seen.invocations)
        })
        .collect();
    println!("\nInvocations: {}.", invocations.join(", "));
}
