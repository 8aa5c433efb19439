//! Whether a fixed plan still holds after the target branch or the delivery has changed.
//!
//! Comparing files is not enough: a commit can override the edited line, or start to share it,
//! from a file that the plan never touches. So the edit is proven again, and must come out the same.

use stanch_api::{Edit, Reason, ResolvedSource};

use super::{
    Why, plan,
    proof::{ProvenEdit, Unproven},
};

/// What has been learnt about the target branch's head. A field is `None` until it has been read.
#[derive(Default)]
pub struct Facts {
    pub is_base_kept: Option<bool>,
    pub proof: Option<Result<ProvenEdit, Unproven>>,
    /// Where recorded edits now start. `None` for one whose line was changed or removed.
    pub places: Vec<(Edit, Option<usize>)>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Read {
    IsBaseKept,
    Proof,
    Place(Edit),
}

/// The outcome for `recorded`, or else the fact that it waits for.
pub fn outcome(
    source: &ResolvedSource,
    recorded: &[Edit],
    facts: &Facts,
) -> Result<Result<ProvenEdit, Unproven>, Read> {
    if !facts.is_base_kept.ok_or(Read::IsBaseKept)? {
        return Ok(Err(Unproven::Stale(plan::base_dropped(source))));
    }
    Ok(match facts.proof.clone().ok_or(Read::Proof)? {
        Ok(proven) if !are_the_same(&proven.edits, recorded, facts)? => {
            let message = format!(
                "At {} the change needs a different edit.",
                proven.basis.commit
            );
            Err(Unproven::Stale(Why::new(Reason::SourceChanged, message)))
        }
        outcome => outcome,
    })
}

/// The same text, at the places that those lines have since moved to. The same text elsewhere in
/// the file is another edit.
fn are_the_same(proven: &[Edit], recorded: &[Edit], facts: &Facts) -> Result<bool, Read> {
    for (new, old) in proven.iter().zip(recorded).filter(|(new, old)| new != old) {
        if (&new.path, &new.replacement) != (&old.path, &old.replacement) {
            return Ok(false);
        }
        let known = facts.places.iter().find(|(edit, _)| edit == old);
        if known.ok_or_else(|| Read::Place(old.clone()))?.1 != Some(new.start) {
            return Ok(false);
        }
    }
    Ok(proven.len() == recorded.len())
}
