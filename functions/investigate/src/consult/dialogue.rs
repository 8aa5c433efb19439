//! The short loop in which a model looks things up and then answers.

use kube::ResourceExt;
use stanch_api::{Capabilities, LLMEndpoint, ModelRecord, ToolCallRecord};
use stanch_decide::{
    answer::{self, Answer, INSTRUCTIONS, Rejection},
    evidence::{Evidence, Facts},
};
use stanch_model::{Client, Ending, Form, Question, Reply, ToolCall, Usage};
use stanch_redact::{Redacted, SecretKind};
use stanch_runtime::Cluster;

use super::{NoAnswer, tools};

/// The calls in which tools are offered. One more call, without them, may follow.
const MAX_LOOKUP_STEPS: u32 = 3;
const MAX_TOOL_CALLS: usize = 6;
const MAX_PROMPT_BYTES: u64 = 16 << 10;
/// With less evidence than this, an answer would be a guess.
const MIN_PROMPT_BYTES: u64 = 2 << 10;
const MAX_RECORDED_BYTES: usize = 4 << 10;

/// Outlives the loop, so that what was learnt and spent is kept even if the loop runs out of time.
pub(super) struct Dialogue<'a> {
    cluster: &'a Cluster,
    facts: &'a Facts,
    evidence: &'a mut Evidence,
    capabilities: Capabilities,
    max_output_tokens: u32,
    allowance: u64,
    asked: Vec<ToolCall>,
    pub record: ModelRecord,
    pub secrets: Vec<SecretKind>,
}

impl<'a> Dialogue<'a> {
    pub fn new(
        cluster: &'a Cluster,
        facts: &'a Facts,
        evidence: &'a mut Evidence,
        endpoint: &LLMEndpoint,
        allowance: u64,
    ) -> Self {
        let capabilities = endpoint.status.as_ref().and_then(|s| s.capabilities);
        let quarter = u32::try_from(allowance / 4).unwrap_or(u32::MAX);
        Self {
            cluster,
            facts,
            evidence,
            capabilities: capabilities.unwrap_or_default(),
            max_output_tokens: endpoint.spec.max_output_tokens.min(quarter),
            allowance,
            asked: Vec::new(),
            record: ModelRecord {
                endpoint: endpoint.name_any(),
                provider: endpoint.spec.provider,
                model: endpoint.spec.model.clone(),
                calls: 0,
                input_tokens: 0,
                output_tokens: 0,
                milliseconds: 0,
                tool_calls: Vec::new(),
                answer: None,
                rejected: None,
            },
            secrets: Vec::new(),
        }
    }

    pub fn spent(&self) -> u64 {
        (self.record.input_tokens).saturating_add(self.record.output_tokens)
    }

    pub async fn run(&mut self, client: &Client) -> Result<Answer, NoAnswer> {
        let (tools, schema) = (tools::all(), answer::schema());
        let has_tools = self.capabilities.tools && !self.facts.pods.is_empty();
        while has_tools && self.record.calls < MAX_LOOKUP_STEPS {
            let form = Form::TextOrTools(&tools);
            // A look-up may use half of what is left, so that the answer can still be paid for.
            let Some(prompt) = self.prompt(form, self.left() / 2) else {
                break;
            };
            let reply = self.ask(client, &prompt, form).await?;
            if reply.tool_calls.is_empty() {
                match answer::check(&reply.text, &prompt) {
                    Err(Rejection::NotJson) if self.capabilities.structured_output => break,
                    checked => return checked.map_err(NoAnswer::Rejected),
                }
            }
            if !self.look_up(reply.tool_calls).await? {
                break;
            }
        }
        let form = if self.capabilities.structured_output {
            Form::Json(&schema)
        } else {
            Form::Text
        };
        let prompt = self.prompt(form, self.left());
        let prompt = prompt.ok_or(NoAnswer::OutOfTokens(self.allowance))?;
        let reply = self.ask(client, &prompt, form).await?;
        answer::check(&reply.text, &prompt).map_err(NoAnswer::Rejected)
    }

    fn left(&self) -> u64 {
        self.allowance.saturating_sub(self.spent())
    }

    fn question<'q>(&self, prompt: &'q Redacted, form: Form<'q>) -> Question<'q> {
        Question {
            instructions: INSTRUCTIONS,
            prompt,
            form,
            max_output_tokens: self.max_output_tokens,
        }
    }

    /// As much evidence as keeps the call within `tokens` even at its dearest.
    fn prompt(&self, form: Form, tokens: u64) -> Option<Redacted> {
        let fixed = self
            .question(&Redacted::default(), form)
            .most_input_tokens();
        let room = tokens.checked_sub(fixed + u64::from(self.max_output_tokens))?;
        let bytes = usize::try_from(room.min(MAX_PROMPT_BYTES)).ok()?;
        (room >= MIN_PROMPT_BYTES).then(|| self.evidence.render(bytes))
    }

    async fn ask(
        &mut self,
        client: &Client,
        prompt: &Redacted,
        form: Form<'_>,
    ) -> Result<Reply, NoAnswer> {
        let question = self.question(prompt, form);
        let before = (self.record.input_tokens, self.record.output_tokens);
        let charge = |record: &mut ModelRecord, usage: Usage| {
            record.input_tokens = before.0.saturating_add(usage.input);
            record.output_tokens = before.1.saturating_add(usage.output);
        };
        // The worst case stands until the server says better, which covers a reply that never comes.
        let worst = Usage {
            input: question.most_input_tokens(),
            output: self.max_output_tokens.into(),
        };
        charge(&mut self.record, worst);
        self.record.calls += 1;
        let reply = client.ask(&question, self.capabilities).await;
        let usage = match &reply {
            Ok(reply) => reply.usage,
            Err(error) => (!error.may_have_cost()).then(Usage::default),
        };
        charge(&mut self.record, usage.unwrap_or(worst));
        let reply = reply.map_err(|error| NoAnswer::Unavailable(error.into()))?;
        self.record.answer = Some(recorded(&reply.text)).filter(|text| !text.is_empty());
        match reply.ending {
            Ending::Complete => Ok(reply),
            Ending::CutOff => Err(NoAnswer::CutOff),
            Ending::Refused => Err(NoAnswer::Refused),
            Ending::Malformed => Err(NoAnswer::Rejected(Rejection::NotJson)),
        }
    }

    /// Says whether the model may look up more: not once it repeats itself or reaches the cap.
    async fn look_up(&mut self, calls: Vec<ToolCall>) -> Result<bool, NoAnswer> {
        for call in calls {
            if self.asked.len() == MAX_TOOL_CALLS || self.asked.contains(&call) {
                return Ok(false);
            }
            let (result, secrets) = tools::run(self.cluster, self.facts, &call).await;
            self.record.tool_calls.push(ToolCallRecord {
                tool: Redacted::new(&call.name).truncated(64),
                arguments: Redacted::new(call.arguments.to_string()).truncated(512),
                result: recorded(&result.render(MAX_RECORDED_BYTES)),
            });
            self.evidence.add(result);
            self.asked.push(call);
            if !secrets.is_empty() {
                self.secrets = secrets;
                return Err(NoAnswer::SecretInLogs);
            }
        }
        Ok(self.asked.len() < MAX_TOOL_CALLS)
    }
}

fn recorded(text: &str) -> Redacted {
    Redacted::new(text).truncated(MAX_RECORDED_BYTES)
}
