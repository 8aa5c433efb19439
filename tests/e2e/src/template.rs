//! template.yaml, read as a stack named `stanch` with a kubeconfig for each function.

use anyhow::{Context as _, Result};
use serde_json::Value;
use stanch_sandbox::{lambda, workspace};

/// The emulators are reached by their endpoints, so the host in a queue's URL need not exist.
const VALUES: [(&str, &str); 7] = [
    ("Name", "sandbox"),
    ("AWS::StackName", "stanch"),
    ("AWS::Region", "us-east-1"),
    ("AWS::AccountId", "000000000000"),
    ("AWS::URLSuffix", "invalid"),
    ("KubeconfigSecretPrefix", "stanch/"),
    ("Role", ""),
];

/// The parser drops tags, so `!Ref A` is the text `A`, and `!GetAtt A.Arn` the text `A.Arn`.
pub struct Template(Value);

/// A function, as the stack would run it.
pub struct Deployed {
    pub binary: lambda::Function,
    /// What its role's EKS access entry makes it.
    pub group: String,
    /// The name of the one secret that its role may read.
    pub kubeconfig_secret: String,
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

impl Template {
    pub fn read() -> Result<Self> {
        let text = std::fs::read_to_string(workspace().join("template.yaml"))?;
        Ok(Self(serde_saphyr::from_str(&text)?))
    }

    /// The properties of each resource of one type.
    pub fn all(&self, r#type: &str) -> impl Iterator<Item = &Value> {
        let resources = self.0["Resources"].as_object().into_iter().flatten();
        let of_type = resources.filter(move |(_, resource)| resource["Type"] == r#type);
        of_type.map(|(_, resource)| &resource["Properties"])
    }

    /// The properties of the resource that a `!Ref` or `!GetAtt` names.
    pub fn follow(&self, reference: &Value) -> &Value {
        let name = text(reference).split('.').next().unwrap_or_default();
        &self.0["Resources"][name]["Properties"]
    }

    /// The value of a `!Ref` to a parameter, or of a `!Sub`.
    fn evaluate(&self, value: &Value) -> String {
        let value = text(value);
        if let Some((_, chosen)) = VALUES.iter().find(|(name, _)| *name == value) {
            return (*chosen).to_owned();
        }
        let written = self.0["Parameters"][value]["Default"]
            .as_str()
            .unwrap_or(value);
        let substitute = |text: String, (name, chosen): &(_, &str)| {
            text.replace(&format!("${{{name}}}"), chosen)
        };
        VALUES.iter().fold(written.to_owned(), substitute)
    }

    pub fn helm_arguments(&self) -> String {
        self.evaluate(&self.0["Outputs"]["HelmArguments"]["Value"][0])
    }

    pub fn functions(&self) -> Result<Vec<Deployed>> {
        let functions = self.all("AWS::Serverless::Function");
        functions.map(|function| self.deploy(function)).collect()
    }

    fn deploy(&self, function: &Value) -> Result<Deployed> {
        let name = self.evaluate(&function["FunctionName"]);
        let mut binary = lambda::Function::named(&name)?;
        let source = &function["Events"]["Queue"]["Properties"];
        let queue = self.evaluate(&self.follow(&source["Queue"])["QueueName"]);
        binary.queue = queue.strip_suffix(".fifo").map(str::to_owned);
        let urgent = self.follow(&function["Events"]["UrgentQueue"]["Properties"]["Queue"]);
        let urgent = self.evaluate(&urgent["QueueName"]);
        binary.urgent_queue = urgent.strip_suffix(".fifo").map(str::to_owned);
        if let Some(size) = source["BatchSize"].as_u64() {
            binary.batch_size = size.try_into()?;
        }
        for scope in [&self.0["Globals"]["Function"], function] {
            let variables = scope["Environment"]["Variables"].as_object();
            for (name, value) in variables.into_iter().flatten() {
                binary = binary.env(name, self.evaluate(value));
            }
        }
        if function["Layers"].is_null() {
            binary = binary.env("PATH", "/nonexistent");
        }
        let mut entries = self.all("AWS::EKS::AccessEntry");
        let entry = entries.find(|entry| entry["PrincipalArn"] == function["Role"]);
        let entry = entry.with_context(|| format!("{name} has no access entry"))?;
        let role = self.evaluate(&self.follow(&function["Role"]).to_string().into());
        let secret = role
            .split_once(":secret:")
            .and_then(|(_, rest)| rest.split_once("-??????"));
        let (secret, _) = secret.with_context(|| format!("{name} may read no kubeconfig"))?;
        Ok(Deployed {
            binary,
            group: text(&entry["KubernetesGroups"][0]).to_owned(),
            kubeconfig_secret: secret.to_owned(),
        })
    }
}
