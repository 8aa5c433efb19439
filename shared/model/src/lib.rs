//! One question to a language model, over OpenAI's, Anthropic's or Bedrock's protocol.
//!
//! Every call stands alone: what a tool returned goes into the next prompt as text. So no provider's
//! rules for replaying a conversation apply, and nothing but redacted text is ever sent.

mod check;
mod client;
mod error;
mod protocol;

use serde_json::Value;
use stanch_redact::Redacted;

pub use client::{Client, Credential};
pub use error::ModelError;

pub struct Question<'a> {
    pub instructions: &'static str,
    pub prompt: &'a Redacted,
    pub form: Form<'a>,
    pub max_output_tokens: u32,
}

/// What the reply may be. Many servers cannot combine tools with a schema, so this cannot either.
#[derive(Clone, Copy)]
pub enum Form<'a> {
    Text,
    TextOrTools(&'a [Tool]),
    Json(&'a Value),
}

pub struct Tool {
    pub name: &'static str,
    pub description: &'static str,
    /// A JSON schema.
    pub parameters: Value,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Reply {
    pub text: String,
    pub tool_calls: Vec<ToolCall>,
    pub ending: Ending,
    /// Absent where the server does not count.
    pub usage: Option<Usage>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ToolCall {
    pub name: String,
    /// Whatever the model wrote: a string, if that was not JSON.
    pub arguments: Value,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    Complete,
    CutOff,
    Refused,
    /// The provider could not parse what its model wrote.
    Malformed,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    pub input: u64,
    pub output: u64,
}

/// What a chat template and a provider's own preamble for tools may add.
const FRAMING_TOKENS: u64 = 600;

impl Question<'_> {
    /// The most input tokens that the question can cost: no token is shorter than a byte.
    pub fn most_input_tokens(&self) -> u64 {
        let form = match self.form {
            Form::Text => 0,
            Form::Json(schema) => schema.to_string().len(),
            Form::TextOrTools(tools) => tools
                .iter()
                .map(|t| t.name.len() + t.description.len() + t.parameters.to_string().len())
                .sum(),
        };
        (self.instructions.len() + self.prompt.len() + form) as u64 + FRAMING_TOKENS
    }
}
