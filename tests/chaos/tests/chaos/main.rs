//! The short campaign, and what happens at each stated limit.

mod campaign;
mod limits;
