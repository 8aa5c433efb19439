//! Scores the investigator on faults and on healthy workloads. `docs/investigation.md` describes
//! the scenarios' format.

mod observe;
pub mod real;
mod record;
pub mod run;
pub mod scenario;
pub mod score;
pub mod stage;
mod wait;
mod workload;
