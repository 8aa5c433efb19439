//! What happens at each stated limit.

mod limits;
