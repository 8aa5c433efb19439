//! Health checks and the discovery of what a model accepts.

use reqwest::Method;
use serde_json::json;
use stanch_api::{Capabilities, ModelProvider};

use crate::{Client, Form, ModelError, Question, Tool};

/// The least that every provider accepts. Only acceptance counts here, not the words.
const PROBE_TOKENS: u32 = 16;

impl Client {
    /// Proves that the model can be invoked, and finds what it accepts, with a few tiny questions.
    pub async fn discover(&self) -> Result<Capabilities, ModelError> {
        let mut found = Capabilities::default();
        // OpenAI's reasoning models refuse `max_tokens`, but some compatible servers silently
        // ignore its successor, which would lift the cap on a reply. So the old name goes first.
        match self.probe(Form::Text, found).await {
            Err(ModelError::Rejected(detail)) if detail.contains("max_completion_tokens") => {
                found.max_completion_tokens = true;
                self.probe(Form::Text, found).await?;
            }
            other => other?,
        }
        let schema = json!({
            "type": "object",
            "properties": { "ok": { "type": "boolean" } },
            "required": ["ok"],
            "additionalProperties": false,
        });
        found.structured_output = self.accepts(Form::Json(&schema), found).await?;
        let tools = [Tool {
            name: "report",
            description: "Reports that all is well.",
            parameters: schema,
        }];
        found.tools = self.accepts(Form::TextOrTools(&tools), found).await?;
        Ok(found)
    }

    /// Checks that the server answers and takes the credentials: for free, where it lists its models.
    pub async fn check(&self, capabilities: Capabilities) -> Result<(), ModelError> {
        if self.spec.provider != ModelProvider::Bedrock {
            match self.call(Method::GET, &["models"], "").await {
                // A gateway may have no list, and a restricted key may not read it.
                Err(ModelError::NotFound(_) | ModelError::Unauthorized(_)) => {}
                listed => return listed.map(drop),
            }
        }
        self.probe(Form::Text, capabilities).await
    }

    async fn accepts(&self, form: Form<'_>, known: Capabilities) -> Result<bool, ModelError> {
        match self.probe(form, known).await {
            Ok(()) => Ok(true),
            Err(ModelError::Rejected(_)) => Ok(false),
            // llama.cpp answers 500 to a feature that it was started without.
            Err(ModelError::Busy { detail, .. }) if detail.starts_with("HTTP 500") => Ok(false),
            Err(other) => Err(other),
        }
    }

    async fn probe(&self, form: Form<'_>, known: Capabilities) -> Result<(), ModelError> {
        let question = Question {
            instructions: "This is a health check.",
            prompt: &r#"Reply with the JSON {"ok": true}."#.into(),
            form,
            max_output_tokens: PROBE_TOKENS,
        };
        match self.ask(&question, known).await {
            // A reasoning model that spends the few tokens on thinking has still accepted the question.
            Err(ModelError::Rejected(detail)) if detail.contains("limit was reached") => Ok(()),
            asked => asked.map(drop),
        }
    }
}
