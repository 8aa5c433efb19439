//! Finds where a value of a workload lives in a GitOps repository, and proves an edit by rendering.
//!
//! [`trace`] goes from a live object to what delivers it, and [`plan`] turns a wanted change into
//! proven byte edits. [`offline`] does the same from a checkout alone. `docs/edits.md` describes
//! the method.

mod change;
mod checkout;
mod edit;
mod error;
mod graph;
mod likeliest;
pub mod offline;
mod options;
mod plan;
mod remote;
mod render;
mod trace;
pub mod yaml;

pub use change::{Change, Field, Target};
pub use checkout::Checkout;
pub use edit::{Edit, EditError, apply_edits, blob_id, moved_offset};
pub use error::{Error, Reason, Refusal};
pub use likeliest::Clues;
pub use options::{Limits, Options};
pub use plan::{Difference, Location, Proof, plan};
pub use render::{Form, find_renderers};
use stanch_delivery::{self as delivery, object};
pub use stanch_delivery::{LookupError, Objects, object::ObjectId, same_repository};
pub use trace::{Delivery, Origin, clues, origin, trace};
