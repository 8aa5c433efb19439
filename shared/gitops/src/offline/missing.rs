//! Why nothing in a checkout renders a target, and where a person should look.

use super::discover::Unit;
use crate::{
    Checkout, Clues, Field,
    error::{Error, Reason},
    object::{Object, ObjectId},
};

/// `errors` says for each unit why the target is not among its objects.
pub(super) fn explain(
    checkout: &Checkout,
    errors: Vec<(&Unit, Error)>,
    target: &ObjectId,
    field: &Field,
) -> Error {
    let point = |unit: &Unit, subject: &ObjectId, error| {
        Clues::of(&unit.recipe, subject.clone()).point(checkout, &[field.word()], error)
    };
    let rendered = errors.iter().flat_map(|(unit, _)| {
        let objects = unit.stage.iter().flat_map(|stage| &stage.objects);
        objects.map(move |object| (*unit, object))
    });
    let makers = rendered.filter(|(_, resource)| may_make(resource, target));
    if let Some((unit, resource)) =
        makers.max_by_key(|(_, it)| (it.sets_memory_limit(), it.id.name.len()))
    {
        let message = format!(
            "nothing renders {target}; by its name, an operator makes it from {}, so change that resource instead",
            resource.id
        );
        return point(unit, &resource.id, Reason::OperatorManaged.because(message));
    }

    let is_only_unit = errors.len() == 1;
    let is_missing = |error: &Error| error.reason() == Some(Reason::TargetNotFound);
    let failed = errors
        .into_iter()
        .filter(|(_, error)| is_only_unit || !is_missing(error));
    let likeliest = failed.min_by_key(|(unit, _)| {
        let link = unit.recipe.links.last();
        !link.is_some_and(|link| target.name.contains(&link.name))
    });
    match likeliest {
        Some((_, error)) if is_missing(&error) => error,
        Some((unit, error)) => point(unit, target, error),
        None => Reason::TargetNotFound.because(format!(
            "nothing in the repository renders {target}; check the name, or give its folder with --path"
        )),
    }
}

/// Operators name a workload after its resource, often with the kind before or after that.
fn may_make(resource: &Object, workload: &ObjectId) -> bool {
    let has_part = |part: &str| format!("-{}-", workload.name).contains(&format!("-{part}-"));
    let ObjectId {
        kind,
        namespace,
        name,
    } = &resource.id;
    let may_be_beside =
        namespace.is_empty() || workload.namespace.is_empty() || *namespace == workload.namespace;
    resource.is_custom_resource()
        && may_be_beside
        && has_part(name)
        && (resource.sets_memory_limit() || has_part(&kind.to_lowercase()))
}
