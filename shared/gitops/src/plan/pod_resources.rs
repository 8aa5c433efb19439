//! A pod's own `resources` bound its containers'. The API server rejects what exceeds them, and Flux
//! then applies nothing at all.

use stanch_kinds::pod::{Role, peak};
use stanch_quantity::Bytes;

use super::goal::Goal;
use crate::{
    Field,
    change::containers,
    error::{Reason, Result},
    object::{Object, scalar_text},
};

pub(super) fn check(goals: &[Goal], target: &Object) -> Result<()> {
    let after = |field: Field| {
        let text = match goals.iter().find(|goal| goal.field == field) {
            Some(goal) => goal.desired.clone(),
            None => scalar_text(field.route(&target.body).ok()?.get(&target.body)?)?,
        };
        text.parse::<Bytes>().ok()
    };
    let pod_limit = after(Field::PodMemoryLimit);
    let room = after(Field::PodMemoryRequest).or(pod_limit);
    let Some(room) = room.filter(|_| goals.iter().any(|goal| goal.field.is_memory())) else {
        return Ok(());
    };
    let refuse = |what: String| {
        Err(Reason::InvalidChange.because(format!(
            "{what}, and the API server rejects that; raise the pod's own resources first"
        )))
    };
    let mut requests = Vec::new();
    for (name, route) in containers(&target.body).unwrap_or_default() {
        let container = || name.to_owned();
        let limit = after(Field::MemoryLimit {
            container: container(),
        });
        let is_init = route.has_key("initContainers");
        if let Some((own, pod)) = limit
            .zip(pod_limit)
            .filter(|(own, pod)| own > pod && !is_init)
        {
            return refuse(format!(
                "the memory limit of container {name} would be {own}, above the pod's own limit of {pod}"
            ));
        }
        // Kubernetes sets a request that is left out to the limit.
        let request = after(Field::MemoryRequest {
            container: container(),
        })
        .or(limit);
        let request = request.map_or(0, |bytes| bytes.0);
        let restart_policy = route.key("restartPolicy").get(&target.body);
        let role = if is_init {
            Role::of_init_container(restart_policy.and_then(|policy| policy.as_str()))
        } else {
            Role::Main
        };
        requests.push((role, request));
    }
    match Bytes(peak(requests)) {
        requested if requested > room => refuse(format!(
            "the containers would request {requested} of memory, where the pod's own resources allow {room}"
        )),
        _ => Ok(()),
    }
}
