//! Scores the investigator on faults and on healthy workloads. `docs/investigation.md` describes
//! the scenarios' format.

pub mod run;
pub mod scenario;
pub mod score;
pub mod stage;
