//! What a container does, as its pod's annotation and the test state it.

use anyhow::{Context, Result};
use jiff::SignedDuration;
use k8s_openapi::api::core::v1::Container;
use serde::Deserialize;
use serde_json::{Map, Value};

/// The pod annotation that holds one rule or a list of them, in YAML.
pub const ANNOTATION: &str = "sandbox.stanch.dev/behaviour";

/// `docs/sandbox.md` describes each field.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Behaviour {
    container: Option<String>,
    image: Option<String>,
    pub needs_memory: Option<String>,
    pub exit_code: Option<i32>,
    pub reason: Option<String>,
    pub start_error: Option<String>,
    pub runs_for: Option<SignedDuration>,
    pub back_off: Option<SignedDuration>,
    pub logs: Vec<String>,
    pub pull: Option<Pull>,
    pub starts_in: Option<SignedDuration>,
    pub listens_on: Option<i32>,
    pub startup: Option<Answer>,
    pub readiness: Option<Answer>,
    pub liveness: Option<Answer>,
    pub exit_code_on_stop: i32,
}

#[derive(Debug, Clone, Copy, Deserialize)]
pub enum Pull {
    NotFound,
    Unauthorized,
}

/// How a probe fails.
#[derive(Debug, Clone, Copy, Deserialize)]
pub enum Answer {
    Refused,
    Timeout,
    #[serde(untagged)]
    Status(u16),
}

/// Some fields of a [`Behaviour`], for the containers that `container` and `image` select.
#[derive(Debug, Clone)]
pub struct Rule(Map<String, Value>);

impl Rule {
    pub fn parse_all(yaml: &str) -> Result<Vec<Self>> {
        let rules = match serde_saphyr::from_str(yaml)? {
            Value::Array(rules) => rules,
            rule => vec![rule],
        };
        let parse = |rule: Value| {
            let behaviour = Behaviour::deserialize(&rule)?;
            if let Some(need) = &behaviour.needs_memory {
                bytes(need).with_context(|| format!("needsMemory {need:?} is no quantity"))?;
            }
            Ok(Self(serde_json::from_value(rule)?))
        };
        rules.into_iter().map(parse).collect()
    }

    fn selects(&self, container: &Container, is_init: bool) -> bool {
        let field = |name| self.0.get(name).and_then(Value::as_str);
        let image = container.image.as_deref().unwrap_or_default();
        field("container").map_or(!is_init, |name| name == container.name)
            && field("image").is_none_or(|ending| image.ends_with(ending))
    }
}

impl Behaviour {
    /// Later rules replace the fields of earlier ones.
    pub fn of(container: &Container, is_init: bool, rules: &[Rule]) -> Self {
        let rules = rules.iter().filter(|rule| rule.selects(container, is_init));
        let fields = rules.flat_map(|rule| rule.0.clone()).collect();
        serde_json::from_value(Value::Object(fields)).expect("each rule was checked when parsed")
    }

    pub fn outgrows(&self, container: &Container) -> bool {
        let limit = || {
            bytes(
                &container
                    .resources
                    .as_ref()?
                    .limits
                    .as_ref()?
                    .get("memory")?
                    .0,
            )
        };
        let need = self.needs_memory.as_deref().and_then(bytes);
        need.zip(limit()).is_some_and(|(need, limit)| need > limit)
    }
}

impl Pull {
    /// containerd's words.
    pub fn message(self, image: &str) -> String {
        let cause = format!(
            "failed to pull and unpack image {image:?}: failed to resolve reference {image:?}"
        );
        match self {
            Self::NotFound => {
                format!("rpc error: code = NotFound desc = {cause}: {image}: not found")
            }
            Self::Unauthorized => format!(
                "{cause}: failed to authorize: failed to fetch anonymous token: \
                 unexpected status: 401 Unauthorized"
            ),
        }
    }
}

/// Exact for every whole number of bytes below 8 PiB.
fn bytes(quantity: &str) -> Option<f64> {
    if let Ok(plain) = quantity.parse() {
        return Some(plain);
    }
    let (number, unit) = quantity.split_at(quantity.find(char::is_alphabetic)?);
    let power = |units: [&str; 5]| {
        (1..)
            .zip(units)
            .find(|(_, known)| *known == unit)
            .map(|found| found.0)
    };
    let factor = match unit {
        "m" => 0.001,
        _ if unit.ends_with('i') => 1024_f64.powi(power(["Ki", "Mi", "Gi", "Ti", "Pi"])?),
        _ => 1000_f64.powi(power(["k", "M", "G", "T", "P"])?),
    };
    Some(number.parse::<f64>().ok()? * factor)
}
