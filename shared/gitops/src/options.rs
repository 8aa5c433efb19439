//! What a plan may fetch and spend.

use std::{path::PathBuf, time::Duration};

#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Hosts that remote bases and charts may come from: `host`, `host:port` or `*.domain`.
    /// Every redirect is checked too.
    pub allowed_hosts: Vec<String>,
    /// PEM certificates to trust beside the system's.
    pub ca_bundle: Option<Vec<u8>>,
    /// Where charts pulled at an exact version are kept between plans.
    pub cache_dir: Option<PathBuf>,
    /// Write a quantity as the change spells it, even where the file's own unit could express it.
    pub exact_spelling: bool,
    /// The folder that holds `kustomize` and `helm`, if they are not to be found on `PATH`.
    pub renderers: Option<PathBuf>,
    pub limits: Limits,
}

/// Caps on one run of a renderer, and on a plan.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub helm_cpu: Duration,
    /// Higher than Helm's, because kustomize's time grows with the square of the object count.
    pub kustomize_cpu: Duration,
    pub wall_time: Duration,
    pub memory_bytes: u64,
    pub output_bytes: u64,
    /// After this long, a plan starts no further render.
    pub plan_time: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            helm_cpu: Duration::from_secs(10),
            kustomize_cpu: Duration::from_secs(40),
            wall_time: Duration::from_secs(90),
            memory_bytes: 1 << 30,
            output_bytes: 64 << 20,
            plan_time: Duration::from_mins(2),
        }
    }
}
