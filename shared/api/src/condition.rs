use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;
use stanch_redact::Redacted;

const MAX_MESSAGE_BYTES: usize = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ConditionStatus {
    True,
    False,
    Unknown,
}

impl From<bool> for ConditionStatus {
    fn from(holds: bool) -> Self {
        if holds { Self::True } else { Self::False }
    }
}

/// One aspect of an object's state, in the standard Kubernetes form.
#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Condition {
    /// What the condition is about.
    #[schemars(length(max = 316))]
    pub r#type: String,
    /// Whether it holds.
    pub status: ConditionStatus,
    /// Why, as one CamelCase word for programs.
    #[schemars(length(min = 1, max = 1024))]
    pub reason: String,
    /// Why, for people.
    #[schemars(length(max = 32768))]
    pub message: Redacted,
    /// When `status` last changed.
    pub last_transition_time: Time,
    /// The generation that the condition describes.
    pub observed_generation: Option<i64>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
pub struct Conditions(pub Vec<Condition>);

impl Conditions {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn get(&self, r#type: &str) -> Option<&Condition> {
        self.0.iter().find(|condition| condition.r#type == r#type)
    }

    pub fn is_true(&self, r#type: &str) -> bool {
        self.get(r#type)
            .is_some_and(|c| c.status == ConditionStatus::True)
    }

    pub fn is_false(&self, r#type: &str) -> bool {
        self.get(r#type)
            .is_some_and(|c| c.status == ConditionStatus::False)
    }

    pub fn reason(&self, r#type: &str) -> Option<&str> {
        self.get(r#type).map(|condition| condition.reason.as_str())
    }

    /// Sets a condition, keeping its transition time while its status is unchanged.
    pub fn set(
        &mut self,
        r#type: &str,
        status: impl Into<ConditionStatus>,
        reason: &str,
        message: impl AsRef<str>,
        now: Timestamp,
    ) {
        let status = status.into();
        let unchanged = self.get(r#type).filter(|old| old.status == status);
        let condition = Condition {
            r#type: r#type.to_owned(),
            status,
            reason: reason.to_owned(),
            message: Redacted::new(message).truncated(MAX_MESSAGE_BYTES),
            last_transition_time: unchanged.map_or(Time(now), |c| c.last_transition_time.clone()),
            observed_generation: None,
        };
        match self.0.iter_mut().find(|old| old.r#type == r#type) {
            Some(old) => *old = condition,
            None => self.0.push(condition),
        }
    }

    pub fn remove(&mut self, r#type: &str) {
        self.0.retain(|condition| condition.r#type != r#type);
    }
}
