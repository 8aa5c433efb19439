//! Makes a plan's first two renders side by side, where the value to look for is already known.
//!
//! This only fills the session's cache, which is keyed by all that a renderer reads. If the guess
//! is wrong, the plan finds nothing there and renders for itself.

use std::{sync::Arc, thread};

use super::{
    Wish,
    goal::Goal,
    mark::{candidates, marked, searches},
    overlay_of,
};
use crate::{
    error::{Reason, Result},
    render::{Overlay, Purpose, Recipe, Session, Stage},
    yaml::Route,
};

/// An error is one that the plan's first render would only meet again.
pub(super) fn render_ahead(session: &mut Session, recipe: &Recipe, wish: &Wish) -> Result<()> {
    let Some(previous) = &wish.previous else {
        return Ok(());
    };
    let stages = match session.render(recipe, &Overlay::new(), Purpose::Listing) {
        Ok(stages) => stages,
        Err(error) if matches!(error.reason(), None | Some(Reason::LimitExceeded)) => {
            return Err(error);
        }
        Err(_) => return Ok(()),
    };
    let Some(overlay) = first_marking(session, &stages, wish, previous) else {
        return Ok(());
    };
    // Two renderers that both run away must still fit in the function's memory.
    let mut options = session.options.clone();
    options.limits.memory_bytes /= 2;
    let mut beside = session.fork(&options)?;
    beside.keeps_every_output = true;
    thread::scope(|scope| {
        scope.spawn(|| beside.render(recipe, &overlay, Purpose::Marking).is_ok());
        session.render(recipe, &Overlay::new(), Purpose::Faithful)
    })?;
    session.absorb(beside);
    Ok(())
}

fn first_marking(
    session: &Session,
    stages: &[Arc<Stage>],
    wish: &Wish,
    previous: &str,
) -> Option<Overlay> {
    let goal = Goal {
        field: wish.field.clone(),
        route: Route::default(),
        current: previous.to_owned(),
        desired: wish.desired.clone(),
        left_out: false,
    };
    let (old, new) = *goal.pieces().first()?;
    let search = searches(&goal, old, new).into_iter().next()?;
    let words = candidates(session, stages, (0, &goal), &search).ok()?;
    (!words.is_empty()).then(|| overlay_of(&marked(session, &words)))
}
