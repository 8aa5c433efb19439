//! Tells Stanch's main story as it happens in the sandbox. It exits 0 only if all of it happened.

mod real;
mod stand_in;
mod story;

use anyhow::{Result, ensure};
use clap::{Parser, ValueEnum};
use stanch_e2e::{Host, World};
use stanch_sandbox::{
    gitea::{PASSWORD, REVIEWER},
    keep, tls,
};

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum NodeKind {
    StandIn,
    /// A kubelet in a virtual machine, where Stanch runs as the chart's pod
    Real,
}

#[derive(Parser)]
struct Arguments {
    #[arg(long, value_enum, default_value = "embedded")]
    host: Host,
    #[arg(long, value_enum, default_value = "stand-in")]
    node: NodeKind,
    /// Leave the sandbox running afterwards
    #[arg(long)]
    keep: bool,
}

fn main() -> Result<()> {
    let arguments = Arguments::parse();
    ensure!(
        arguments.node == NodeKind::StandIn || arguments.host == Host::Embedded,
        "on the real node, Stanch runs only with --host embedded"
    );
    if arguments.keep {
        keep::run_in_background()?;
    }
    demo(&arguments)
}

#[tokio::main]
async fn demo(arguments: &Arguments) -> Result<()> {
    match arguments.node {
        NodeKind::StandIn => finish(&stand_in::demo(arguments.host).await?, arguments).await,
        NodeKind::Real => finish(&real::demo().await?, arguments).await,
    }
    Ok(())
}

async fn finish<N>(world: &World<N>, arguments: &Arguments) {
    println!("\nOne fault, one incident, one pull request, verified.");
    if !arguments.keep {
        return;
    }
    println!(
        "\nexport KUBECONFIG={} PATH={}:$PATH",
        world.cluster.kubeconfig().display(),
        stanch_sandbox::workspace().join(".tools/bin").display()
    );
    println!("kubectl get stanch -A");
    println!(
        "Gitea: {}",
        world.repo().endpoint().clone_url.trim_end_matches(".git")
    );
    println!(
        "Sign in as {REVIEWER}, password {PASSWORD}. Its certificate is signed by {}.",
        tls::ca_path().display()
    );
    keep::stay().await;
}
