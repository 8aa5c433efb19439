//! The floor of a cold start: a function with the same clients, which asks the cluster one thing.

use stanch_api::{Function, Message};
use stanch_runtime::{Context, lambda};

async fn handle(context: Context, _: Message) -> anyhow::Result<()> {
    context.cluster.uid().await?;
    Ok(())
}

fn main() -> std::process::ExitCode {
    lambda::serve(Function::Config, handle)
}
