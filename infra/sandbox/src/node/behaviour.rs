//! What a container does, as its pod's annotation and the test state it.

use anyhow::{Context, Result};
use jiff::SignedDuration;
use k8s_openapi::api::core::v1::Container;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::memory::bytes;

/// The exit code after SIGKILL.
pub const KILLED: i32 = 137;

/// The pod annotation that holds one rule or a list of them, in YAML.
pub const ANNOTATION: &str = "sandbox.stanch.dev/behaviour";

/// `docs/sandbox.md` describes each field.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Behaviour {
    container: Option<String>,
    image: Option<String>,
    needs_memory: Option<String>,
    pub exit_code_on_oom: Option<i32>,
    pub exit_code: Option<i32>,
    pub reason: Option<String>,
    pub start_error: Option<String>,
    pub post_start_error: Option<String>,
    pub wrong_architecture: bool,
    pub loses_last_state: Option<bool>,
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
    NoCredentials,
}

/// How a probe fails.
#[derive(Debug, Clone, Deserialize)]
pub enum Answer {
    Refused,
    Timeout,
    /// What the command of an exec probe prints before it fails.
    #[serde(rename = "output")]
    Output(String),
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

    /// The bytes that it needs, which are none unless a rule says so.
    pub fn memory(&self) -> f64 {
        let need = self.needs_memory.as_deref();
        need.and_then(bytes).unwrap_or_default()
    }

    pub fn ignores_sigterm(&self) -> bool {
        self.exit_code_on_stop == KILLED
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
            Self::NoCredentials => format!(
                "{cause}: pull access denied, repository does not exist or may require \
                 authorization: authorization failed: no basic auth credentials"
            ),
        }
    }
}
