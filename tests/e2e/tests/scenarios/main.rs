//! End-to-end scenarios. They are one binary so that they share clusters and one Gitea.

mod incidents;
mod story;
