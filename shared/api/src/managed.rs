//! What all of Stanch's kinds have in common.

use std::fmt::Debug;

use kube::Resource;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::WakeAt;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Kind {
    Incident,
    RemediationRequest,
    SREWatch,
    SensitiveDataFinding,
    RemediationPolicy,
    RemediationSettings,
    DetectionPolicy,
    InvestigationPolicy,
    LLMEndpoint,
    NotificationChannel,
}

impl Kind {
    pub const ALL: [Self; 10] = [
        Self::Incident,
        Self::RemediationRequest,
        Self::SREWatch,
        Self::SensitiveDataFinding,
        Self::RemediationPolicy,
        Self::RemediationSettings,
        Self::DetectionPolicy,
        Self::InvestigationPolicy,
        Self::LLMEndpoint,
        Self::NotificationChannel,
    ];

    /// The kind's name in URLs.
    pub fn plural(self) -> String {
        let plural = match self {
            Self::Incident => crate::Incident::plural,
            Self::RemediationRequest => crate::RemediationRequest::plural,
            Self::SREWatch => crate::SREWatch::plural,
            Self::SensitiveDataFinding => crate::SensitiveDataFinding::plural,
            Self::RemediationPolicy => crate::RemediationPolicy::plural,
            Self::RemediationSettings => crate::RemediationSettings::plural,
            Self::DetectionPolicy => crate::DetectionPolicy::plural,
            Self::InvestigationPolicy => crate::InvestigationPolicy::plural,
            Self::LLMEndpoint => crate::LLMEndpoint::plural,
            Self::NotificationChannel => crate::NotificationChannel::plural,
        };
        plural(&()).into_owned()
    }
}

/// A Stanch resource, whose status carries `observedGeneration` and `wakeAt`.
pub trait Managed:
    Resource<DynamicType = ()> + Clone + Debug + Serialize + DeserializeOwned + Send + Sync + 'static
{
    type Status: Default + PartialEq + Serialize;
    const KIND: Kind;

    /// The status, or an empty one before the first write.
    fn state(&self) -> &Self::Status;
    fn state_mut(&mut self) -> &mut Self::Status;
    fn wake_at(&self) -> &WakeAt;
    fn wake_at_mut(&mut self) -> &mut WakeAt;
    /// Records that the status describes the current spec. Until then the object is due at once.
    fn mark_observed(&mut self);
}

macro_rules! managed {
    ($kind:ident, $status:ty) => {
        impl $crate::Managed for $kind {
            type Status = $status;
            const KIND: $crate::Kind = $crate::Kind::$kind;

            fn state(&self) -> &$status {
                static EMPTY: std::sync::LazyLock<$status> =
                    std::sync::LazyLock::new(Default::default);
                self.status.as_ref().unwrap_or(&EMPTY)
            }
            fn state_mut(&mut self) -> &mut $status {
                self.status.get_or_insert_default()
            }
            fn wake_at(&self) -> &$crate::WakeAt {
                &self.state().wake_at
            }
            fn wake_at_mut(&mut self) -> &mut $crate::WakeAt {
                &mut self.state_mut().wake_at
            }
            fn mark_observed(&mut self) {
                self.state_mut().observed_generation = self.metadata.generation;
            }
        }
    };
}
pub(crate) use managed;

/// Prints enums by their variant names, which are also their names in the API.
macro_rules! display_as_debug {
    ($($name:ty),*) => {$(
        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                std::fmt::Debug::fmt(self, f)
            }
        }
    )*};
}
pub(crate) use display_as_debug;

display_as_debug!(Kind);

/// The status of a policy: whether it is usable.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PolicyStatus {
    /// The generation that this status describes.
    pub observed_generation: Option<i64>,
    /// `Ready`, with the problem when it is false.
    #[serde(default, skip_serializing_if = "crate::Conditions::is_empty")]
    pub conditions: crate::Conditions,
    /// When each function must next look at this object.
    #[serde(default, skip_serializing_if = "WakeAt::is_empty")]
    pub wake_at: WakeAt,
}

/// The condition type by which settings, policies and endpoints say that they are usable.
pub const READY: &str = "Ready";
