//! Why nothing in a checkout renders a target, and where a person should look.

use super::discover::Unit;
use crate::{
    Checkout, Clues, Field,
    error::{Error, Reason},
    object::{Object, ObjectId},
    yaml::leaves,
};

/// `errors` says for each unit why the target is not among its objects.
pub(super) fn explain(
    checkout: &Checkout,
    errors: &[(&Unit, Error)],
    target: &ObjectId,
    field: &Field,
) -> Error {
    let point = |unit: &Unit, subject: &ObjectId, error| {
        Clues::of(&unit.recipe, subject.clone()).point(checkout, &[field.word()], error)
    };
    let is_missing = |error: &Error| error.reason() == Some(Reason::TargetNotFound);
    let is_namesake = |unit: &Unit| {
        unit.recipe
            .links
            .last()
            .is_some_and(|link| target.name.contains(&link.name))
    };
    let failed = errors.iter().filter(|(_, error)| !is_missing(error));
    let failed = failed.min_by_key(|(unit, _)| !is_namesake(unit));

    let rendered = errors.iter().flat_map(|(unit, _)| {
        let objects = unit.stage.iter().flat_map(|stage| &stage.objects);
        objects.map(move |object| (*unit, object))
    });
    // What failed to render may hold the target, so only the kind's own name outweighs a failure.
    let makers = rendered
        .filter(|(_, resource)| may_make(resource, target))
        .filter(|(_, resource)| {
            failed
                .is_none_or(|(unit, _)| !is_namesake(unit) && is_named_after_kind(target, resource))
        });
    let maker = makers.max_by_key(|(_, it)| (sets_memory_limit(it), it.id.name.len()));
    match (maker, failed, errors) {
        (Some((unit, resource)), ..) => {
            let message = format!(
                "nothing renders {target}; by its name, an operator makes it from {}, so change that resource instead",
                resource.id
            );
            point(unit, &resource.id, Reason::OperatorManaged.because(message))
        }
        (None, Some((unit, error)), _) => point(unit, target, error.clone()),
        (None, None, [(_, error)]) => error.clone(),
        _ => Reason::TargetNotFound.because(format!(
            "nothing in the repository renders {target}; check the name, or give its folder with --path"
        )),
    }
}

fn is_named_after_kind(workload: &ObjectId, resource: &Object) -> bool {
    workload.has_in_name(&resource.id.kind.to_lowercase())
}

/// Operators name a workload after its resource, often with the kind before or after that.
fn may_make(resource: &Object, workload: &ObjectId) -> bool {
    let ObjectId {
        namespace, name, ..
    } = &resource.id;
    let may_be_beside =
        namespace.is_empty() || workload.namespace.is_empty() || *namespace == workload.namespace;
    resource.is_custom_resource()
        && may_be_beside
        && workload.has_in_name(name)
        && (sets_memory_limit(resource) || is_named_after_kind(workload, resource))
}

pub(super) fn sets_memory_limit(object: &Object) -> bool {
    leaves(&object.body)
        .iter()
        .any(|(route, _)| route.ends_with("limits.memory"))
}
