//! `stanch redact`.

use std::{
    io::{self, Read},
    process::ExitCode,
};

use anyhow::{Context, ensure};
use serde_json::json;
use stanch_redact::Redacted;

use crate::output::{Output, print, print_json};

const MAX_BYTES: u64 = 256 << 20;

/// Show standard input as it would leave the cluster. It needs no cluster
#[derive(Debug, clap::Args)]
pub struct Redact {
    #[arg(long, short, value_enum, default_value = "text")]
    output: Output,
}

impl Redact {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let mut raw = Vec::new();
        let mut input = io::stdin().take(MAX_BYTES + 1);
        (input.read_to_end(&mut raw)).context("cannot read standard input")?;
        ensure!(
            input.limit() > 0,
            "the text is over 256 MiB; give it in parts"
        );
        let (text, findings) = Redacted::scan(String::from_utf8_lossy(&raw));
        match self.output {
            Output::Json => print_json(&json!({ "text": text, "findings": findings })),
            Output::Text => {
                let printed = print(&text);
                if !findings.is_empty() {
                    let kinds: Vec<_> = findings.iter().map(ToString::to_string).collect();
                    eprintln!("This would open a finding: {}", kinds.join(", "));
                }
                printed
            }
        }
    }
}
