//! The closed catalog of changes that Stanch can make.

use std::{fmt, mem::swap};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;
use stanch_quantity::Bytes;

use crate::{Quantity, managed::display_as_debug, schema};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ActionType {
    AdjustKedaMaxReplicas,
    SetContainerMemoryLimit,
    AdjustHpaMaxReplicas,
    RollbackImage,
}

display_as_debug!(ActionType);

/// Adds the rules that exactly the member named by `type` is set.
pub(crate) fn one_member_per_type(schema: &mut schemars::Schema) {
    let rules = [
        "AdjustKedaMaxReplicas",
        "SetContainerMemoryLimit",
        "AdjustHpaMaxReplicas",
        "RollbackImage",
    ]
    .map(|name| {
        let member = name[..1].to_lowercase() + &name[1..];
        serde_json::json!({
            "rule": format!("(self.type == '{name}') == has(self.{member})"),
            "message": format!("{member} must be set if and only if type is {name}"),
        })
    });
    schema.insert("x-kubernetes-validations".into(), rules.to_vec().into());
}

/// One typed change.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "ActionMembers", into = "ActionMembers")]
#[schemars(with = "ActionMembers")]
pub enum Action {
    AdjustKedaMaxReplicas(AdjustMaxReplicas),
    SetContainerMemoryLimit(SetContainerMemoryLimit),
    AdjustHpaMaxReplicas(AdjustMaxReplicas),
    RollbackImage(RollbackImage),
}

#[skip_serializing_none]
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = one_member_per_type)]
struct ActionMembers {
    /// Which change to make. The member of the same name holds its parameters.
    r#type: ActionType,
    /// Changes `maxReplicaCount` of a KEDA ScaledObject.
    adjust_keda_max_replicas: Option<AdjustMaxReplicas>,
    /// Changes the memory limit of one container.
    set_container_memory_limit: Option<SetContainerMemoryLimit>,
    /// Changes `maxReplicas` of a HorizontalPodAutoscaler that KEDA does not own.
    adjust_hpa_max_replicas: Option<AdjustMaxReplicas>,
    /// Puts one container back on the image of its last healthy revision.
    rollback_image: Option<RollbackImage>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [
    { "rule": "self.desiredValue != self.previousValue", "message": "desiredValue must differ from previousValue" }
]))]
pub struct AdjustMaxReplicas {
    /// The maximum that Git must hold now.
    #[schemars(range(min = 1, max = 1000))]
    pub previous_value: u32,
    /// The new maximum.
    #[schemars(range(min = 1, max = 1000))]
    pub desired_value: u32,
}

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [
    {
        "rule": "quantity(string(self.desired)).compareTo(quantity(string(self.previous))) != 0",
        "message": "desired must differ from previous"
    },
    { "rule": between_1mi_and_1ti("previous"), "message": "previous must be between 1Mi and 1Ti" },
    { "rule": between_1mi_and_1ti("desired"), "message": "desired must be between 1Mi and 1Ti" },
    {
        "rule": "has(self.previousRequest) == has(self.desiredRequest)",
        "message": "previousRequest and desiredRequest must be set together"
    },
    {
        "rule": "!has(self.previousRequest) || !has(self.desiredRequest) || (\
            quantity(string(self.previousRequest)).compareTo(quantity(string(self.previous))) == 0 && \
            quantity(string(self.desiredRequest)).compareTo(quantity(string(self.desired))) == 0)",
        "message": "the request may only change to stay equal to the limit: previousRequest must equal previous, and desiredRequest desired"
    },
    {
        "rule": "has(self.previousPodLimit) == has(self.desiredPodLimit)",
        "message": "previousPodLimit and desiredPodLimit must be set together"
    },
    {
        "rule": "!has(self.desiredPodLimit) || !has(self.level) || self.level == 'Container'",
        "message": "with level Pod, previous and desired are already the pod's limit"
    }
]))]
pub struct SetContainerMemoryLimit {
    /// The container or init container, by its name in the pod template.
    #[schemars(with = "schema::Name")]
    pub container: String,
    /// Whose limit and request change: the container's (the default), or those in the pod's own `resources`.
    pub level: Option<MemoryLevel>,
    /// The limit that Git must hold now.
    pub previous: Quantity,
    /// The new limit.
    pub desired: Quantity,
    /// The memory request that Git must hold now, when it changes with the limit.
    pub previous_request: Option<Quantity>,
    /// The new memory request, which keeps a Guaranteed pod Guaranteed.
    pub desired_request: Option<Quantity>,
    /// The pod's own limit that Git must hold now, when it changes with the container's.
    pub previous_pod_limit: Option<Quantity>,
    /// The pod's new limit, which no container's may exceed.
    pub desired_pod_limit: Option<Quantity>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum MemoryLevel {
    Container,
    Pod,
}

impl SetContainerMemoryLimit {
    pub fn is_of_pod(&self) -> bool {
        self.level == Some(MemoryLevel::Pod)
    }

    /// The pod's previous and desired limit, where it changes beside the container's.
    pub fn pod_limits(&self) -> Option<(Bytes, Bytes)> {
        let (previous, desired) = (
            self.previous_pod_limit.as_ref()?,
            self.desired_pod_limit.as_ref()?,
        );
        Some((previous.bytes(), desired.bytes()))
    }

    pub fn inverse(&self) -> Self {
        let mut inverse = self.clone();
        swap(&mut inverse.previous, &mut inverse.desired);
        swap(&mut inverse.previous_request, &mut inverse.desired_request);
        swap(
            &mut inverse.previous_pod_limit,
            &mut inverse.desired_pod_limit,
        );
        inverse
    }
}

fn between_1mi_and_1ti(field: &str) -> String {
    let value = format!("quantity(string(self.{field}))");
    format!("{value}.compareTo(quantity('1Mi')) >= 0 && {value}.compareTo(quantity('1Ti')) <= 0")
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-validations" = [
    { "rule": "self.desired != self.previous", "message": "desired must differ from previous" }
]))]
pub struct RollbackImage {
    /// The container or init container, by its name in the pod template.
    #[schemars(with = "schema::Name")]
    pub container: String,
    /// The failing image, which Git must hold now.
    #[schemars(with = "schema::Image")]
    pub previous: String,
    /// The image of the last healthy revision.
    #[schemars(with = "schema::Image")]
    pub desired: String,
}

impl Action {
    pub fn r#type(&self) -> ActionType {
        match self {
            Self::AdjustKedaMaxReplicas(_) => ActionType::AdjustKedaMaxReplicas,
            Self::SetContainerMemoryLimit(_) => ActionType::SetContainerMemoryLimit,
            Self::AdjustHpaMaxReplicas(_) => ActionType::AdjustHpaMaxReplicas,
            Self::RollbackImage(_) => ActionType::RollbackImage,
        }
    }

    pub fn container(&self) -> Option<&str> {
        match self {
            Self::SetContainerMemoryLimit(memory) => Some(&memory.container),
            Self::RollbackImage(rollback) => Some(&rollback.container),
            Self::AdjustKedaMaxReplicas(_) | Self::AdjustHpaMaxReplicas(_) => None,
        }
    }

    /// The previous and the desired value, as text.
    pub fn values(&self) -> (String, String) {
        match self {
            Self::SetContainerMemoryLimit(m) => (m.previous.to_string(), m.desired.to_string()),
            Self::RollbackImage(r) => (r.previous.clone(), r.desired.clone()),
            Self::AdjustKedaMaxReplicas(r) | Self::AdjustHpaMaxReplicas(r) => {
                (r.previous_value.to_string(), r.desired_value.to_string())
            }
        }
    }

    /// The action that undoes this one.
    pub fn inverse(&self) -> Self {
        let mut inverse = self.clone();
        match &mut inverse {
            Self::SetContainerMemoryLimit(m) => *m = m.inverse(),
            Self::RollbackImage(r) => swap(&mut r.previous, &mut r.desired),
            Self::AdjustKedaMaxReplicas(r) | Self::AdjustHpaMaxReplicas(r) => {
                swap(&mut r.previous_value, &mut r.desired_value);
            }
        }
        inverse
    }
}

/// As in "memory limit of app: 256Mi → 384Mi".
impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::SetContainerMemoryLimit(m) => {
                let request = if m.desired_request.is_some() {
                    " and request"
                } else {
                    ""
                };
                let whose = if m.is_of_pod() {
                    "the pod"
                } else {
                    &m.container
                };
                write!(f, "memory limit{request} of {whose}")
            }
            Self::RollbackImage(r) => write!(f, "image of {}", r.container),
            Self::AdjustKedaMaxReplicas(_) => f.write_str("maxReplicaCount"),
            Self::AdjustHpaMaxReplicas(_) => f.write_str("maxReplicas"),
        }?;
        let (previous, desired) = self.values();
        write!(f, ": {previous} → {desired}")?;
        if let Self::SetContainerMemoryLimit(m) = self
            && let Some((previous, desired)) = m.pod_limits()
        {
            write!(f, ", and of the pod: {previous} → {desired}")?;
        }
        Ok(())
    }
}

impl TryFrom<ActionMembers> for Action {
    type Error = String;

    fn try_from(all: ActionMembers) -> Result<Self, String> {
        use ActionType as T;
        match all.r#type {
            T::AdjustKedaMaxReplicas => all
                .adjust_keda_max_replicas
                .map(Self::AdjustKedaMaxReplicas),
            T::SetContainerMemoryLimit => all
                .set_container_memory_limit
                .map(Self::SetContainerMemoryLimit),
            T::AdjustHpaMaxReplicas => all.adjust_hpa_max_replicas.map(Self::AdjustHpaMaxReplicas),
            T::RollbackImage => all.rollback_image.map(Self::RollbackImage),
        }
        .ok_or_else(|| format!("the action has no parameters for {}", all.r#type))
    }
}

impl From<Action> for ActionMembers {
    fn from(action: Action) -> Self {
        let mut all = Self {
            r#type: action.r#type(),
            adjust_keda_max_replicas: None,
            set_container_memory_limit: None,
            adjust_hpa_max_replicas: None,
            rollback_image: None,
        };
        match action {
            Action::AdjustKedaMaxReplicas(member) => all.adjust_keda_max_replicas = Some(member),
            Action::SetContainerMemoryLimit(member) => {
                all.set_container_memory_limit = Some(member);
            }
            Action::AdjustHpaMaxReplicas(member) => all.adjust_hpa_max_replicas = Some(member),
            Action::RollbackImage(member) => all.rollback_image = Some(member),
        }
        all
    }
}
