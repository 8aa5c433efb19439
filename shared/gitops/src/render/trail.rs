//! The stages of the latest unchanged render. A root may hold hundreds of deliverers, and each of
//! their renders would otherwise read it all again.

use std::sync::Arc;

use super::{Overlay, Recipe, Stage};

pub(super) struct Trail {
    pub recipe: Recipe,
    pub stages: Vec<Arc<Stage>>,
}

impl Trail {
    /// The first stages of `recipe`, for as long as they have the same inputs as here.
    pub fn shared_with(&self, recipe: &Recipe, overlay: &Overlay) -> Vec<Arc<Stage>> {
        let own = &self.recipe;
        if own.head != recipe.head || !Arc::ptr_eq(&own.context, &recipe.context) {
            return Vec::new();
        }
        let links = own.links.iter().zip(&recipe.links);
        let same_links = links.take_while(|(own, other)| own == other).count();
        let stages = self.stages.iter().take(1 + same_links);
        let untouched =
            stages.take_while(|stage| !overlay.keys().any(|file| stage.looked_at.contains(file)));
        untouched.cloned().collect()
    }
}
