//! Makes a plan's first two renders side by side, where the value to look for is already known.
//!
//! This only fills the session's cache, which is keyed by all that a renderer reads. If the guess
//! is wrong, the plan finds nothing there and renders for itself.

use std::thread;

use super::{
    Wish,
    goal::Goal,
    mark::{candidates, marked, searches},
    overlay_of,
};
use crate::{
    render::{Overlay, Purpose, Recipe, Session},
    yaml::Route,
};

/// `None` where nothing could be foreseen. The plan then meets the same failure, and reports it.
pub(super) fn render_ahead(session: &mut Session, recipe: &Recipe, wish: &Wish) -> Option<()> {
    let goal = Goal {
        field: wish.field.clone(),
        route: Route::default(),
        current: wish.previous.clone()?,
        desired: wish.desired.clone(),
        left_out: false,
    };
    let stages = session
        .render(recipe, &Overlay::new(), Purpose::Listing)
        .ok()?;
    let (old, new) = *goal.pieces().first()?;
    let search = searches(&goal, old, new).into_iter().next()?;
    let words = candidates(session, &stages, (0, &goal), &search).ok()?;
    words.first()?;
    let overlay = overlay_of(&marked(session, &words));

    // Two renderers that both run away must still fit in the function's memory.
    let mut options = session.options.clone();
    options.limits.memory_bytes /= 2;
    let mut beside = session.fork(&options).ok()?;
    thread::scope(|scope| {
        scope.spawn(|| beside.render(recipe, &overlay, Purpose::Marking).is_ok());
        session
            .render(recipe, &Overlay::new(), Purpose::Faithful)
            .ok()
    })?;
    session.absorb(beside);
    Some(())
}
