//! A real control plane and Git host on loopback, for the demo, tests and benchmarks.
//!
//! Everything stops when its handle is dropped, and at the latest when this process ends.
//! `docs/sandbox.md` says what is real and what is a stand-in.

pub mod azure;
pub mod cluster;
pub mod delivery;
pub mod git_host;
pub mod gitea;
pub mod keep;
pub mod lambda;
pub mod model;
mod moto;
pub mod node;
pub mod process;
pub mod proxy;
pub mod real_node;
pub mod receiver;
pub mod scratch;
pub mod tls;
mod tools;
mod wait;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

pub use cluster::Cluster;
pub use delivery::{ArgoCd, Flux};
pub use gitea::Gitea;
pub use lambda::LambdaHost;
pub use moto::Moto;
pub use node::Node;
pub use process::Process;
pub use proxy::Proxy;
pub use real_node::RealNode;
pub use tools::{binary, tool, workspace};
pub use wait::{PATIENCE, eventually, within};

/// The time as the stand-ins see it. Tests share one with Stanch, and move it forward.
pub type Clock = Arc<dyn Fn() -> jiff::Timestamp + Send + Sync>;

pub fn system_clock() -> Clock {
    Arc::new(jiff::Timestamp::now)
}

/// A time as Kubernetes writes it, in whole seconds.
fn stamp(time: jiff::Timestamp) -> String {
    format!("{time:.0}")
}

/// The string at a JSON pointer, or an empty one.
fn text<'a>(value: &'a serde_json::Value, pointer: &str) -> &'a str {
    value
        .pointer(pointer)
        .and_then(|found| found.as_str())
        .unwrap_or_default()
}

/// The list at a JSON pointer, or an empty one.
fn items<'a>(value: &'a serde_json::Value, pointer: &str) -> &'a [serde_json::Value] {
    value
        .pointer(pointer)
        .and_then(|found| found.as_array())
        .map_or(&[], Vec::as_slice)
}

fn sha256(content: &str) -> String {
    hex::encode(aws_lc_rs::digest::digest(
        &aws_lc_rs::digest::SHA256,
        content.as_bytes(),
    ))
}

/// Ignores poisoning: one test's panic must not fail the others.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Waits for a delay that a scenario has set. Even a sleep of zero would take a millisecond.
async fn pause(delay: &Mutex<std::time::Duration>) {
    let delay = *lock(delay);
    if !delay.is_zero() {
        tokio::time::sleep(delay).await;
    }
}

/// A background task that is cancelled when it is dropped.
struct Task(tokio::task::AbortHandle);

impl Task {
    fn spawn(work: impl Future<Output: Send> + Send + 'static) -> Self {
        Self(tokio::spawn(work).abort_handle())
    }
}

impl Drop for Task {
    fn drop(&mut self) {
        self.0.abort();
    }
}
