//! Finds where a value of a workload lives in a GitOps repository, and proves an edit by rendering.
//!
//! [`trace`] goes from a live object to what delivers it, [`plan`] turns a wanted change into
//! proven byte edits, and [`progress`] says which commits have been delivered. [`offline`] does
//! the same from a checkout alone. `docs/edits.md` describes the method.

mod change;
mod checkout;
mod delivery;
mod edit;
mod error;
mod graph;
mod likeliest;
mod object;
pub mod offline;
mod options;
mod plan;
mod remote;
mod render;
pub mod yaml;

pub use change::{Change, Field, Target};
pub use checkout::Checkout;
pub use delivery::{
    Delivery, LookupError, Objects, Origin, Progress, clues, origin, progress, same_repository,
    trace,
};
pub use edit::{Edit, EditError, apply_edits, blob_id, moved_offset};
pub use error::{Error, Reason, Refusal};
pub use likeliest::Clues;
pub use object::ObjectId;
pub use options::{Limits, Options};
pub use plan::{Difference, Location, Proof, plan};
pub use render::{Form, find_renderers};
