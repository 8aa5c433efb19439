//! Checks requests against the schemas that GitHub publishes for its REST and GraphQL APIs.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdin, ChildStdout, Stdio};
use std::sync::Mutex;

use anyhow::{Context, Result};
use serde_json::{Value, json};

use crate::git_host::Call;
use crate::process::command;
use crate::{lock, tools, workspace};

const GROUP: &str = "github-schemas";

/// It takes a second to read the schemas, so one checker serves the whole process.
struct Checker {
    input: ChildStdin,
    output: BufReader<ChildStdout>,
    _process: Child,
}

impl Checker {
    fn start() -> Result<Self> {
        tools::install(GROUP)?;
        let home = workspace().join(".tools").join(GROUP);
        let mut process = command(home.join("conda/bin/node"))?
            .current_dir(home)
            .args(["--eval", include_str!("schemas.cjs")])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()?;
        Ok(Self {
            input: process.stdin.take().context("no input")?,
            output: BufReader::new(process.stdout.take().context("no output")?),
            _process: process,
        })
    }

    fn check(&mut self, requests: &Value) -> Result<Vec<String>> {
        self.input.write_all(format!("{requests}\n").as_bytes())?;
        let mut answer = String::new();
        self.output.read_line(&mut answer)?;
        serde_json::from_str(&answer).context("the schema checker stopped; its error is above")
    }
}

/// One line for each thing in these calls to the stand-in that GitHub's schemas do not allow.
pub fn schema_violations(calls: &[Call]) -> Result<Vec<String>> {
    static CHECKER: Mutex<Option<Checker>> = Mutex::new(None);
    // These are URLs that GitHub hands out in a redirect.
    let is_chosen = |call: &&Call| {
        !["/codeload/", "/api/v3/repositories/"]
            .iter()
            .any(|start| call.uri.path().starts_with(start))
    };
    let describe = |call: &Call| json!({"method": call.method.as_str(), "url": call.uri.to_string(), "body": call.json()});
    let requests: Value = calls.iter().filter(is_chosen).map(describe).collect();
    let mut kept = lock(&CHECKER);
    let checker = kept.take().map_or_else(Checker::start, Ok)?;
    kept.insert(checker).check(&requests)
}
