//! `stanch replay`.

use std::{
    io::Read,
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::{Context, bail, ensure};
use comfy_table::{Table, presets::NOTHING};
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, value::RawValue};
use stanch_api::DetectionPolicy;
use stanch_decide::detection::{
    is_readable,
    replay::{Dump, Row},
    seen::Seen,
};
use stanch_redact::Redacted;

use crate::output::{Output, print, print_json};

const MAX_BYTES: u64 = 1 << 30;
const TOO_LARGE: &str = "it is over 1 GiB; save one namespace at a time";
const HOW_TO_SAVE: &str = "save one with `kubectl get events,pods -A -o json`";

/// Show which incidents a saved cluster would open. It needs no cluster
#[derive(Debug, clap::Args)]
pub struct Replay {
    /// The output of `kubectl get events,pods -A`, as JSON or YAML; `-` is standard input.
    /// Further files may add workloads, nodes or a DetectionPolicy
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// When the dump was saved [default: its newest Event, or else the file's time]
    #[arg(long, value_name = "TIME")]
    at: Option<Timestamp>,
    #[arg(long, short, value_enum, default_value = "text")]
    output: Output,
}

impl Replay {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let mut dump = Dump::default();
        for file in &self.files {
            load(file, &mut dump).with_context(|| format!("cannot replay {}", file.display()))?;
        }
        let has_pods = dump.objects.iter().any(|object| object.kind == "Pod");
        if !has_pods
            && dump
                .events
                .iter()
                .any(|event| event.involved_object.kind == "Pod")
        {
            eprintln!(
                "warning: the dump has no pods, so nothing confirms the Events about them; {HOW_TO_SAVE}"
            );
        }
        let modified = self
            .files
            .first()
            .and_then(|file| file.metadata().ok()?.modified().ok());
        let file_time = modified
            .and_then(|time| time.try_into().ok())
            .unwrap_or_else(Timestamp::now);
        let taken_at = self.at.unwrap_or_else(|| dump.taken_at(file_time));
        let rows = dump.replay(taken_at, self.at.unwrap_or(taken_at.max(file_time)));
        match self.output {
            Output::Json => print_json(&rows),
            Output::Text => print(&report(&rows)),
        }
    }
}

fn load(file: &Path, dump: &mut Dump) -> anyhow::Result<()> {
    let mut bytes = if file == "-" {
        read_all(std::io::stdin())?
    } else {
        let file = std::fs::File::open(file)?;
        ensure!(file.metadata()?.len() <= MAX_BYTES, TOO_LARGE);
        read_all(file)?
    };
    if bytes.starts_with(&[0x1f, 0x8b]) {
        bytes = read_all(flate2::read::MultiGzDecoder::new(bytes.as_slice()))?;
    }
    // A byte order mark chooses the encoding: Windows PowerShell saves UTF-16.
    let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
    ensure!(!text.trim().is_empty(), "it is empty; {HOW_TO_SAVE}");
    let json = serde_json::Deserializer::from_str(&text)
        .into_iter()
        .collect::<Result<Vec<&RawValue>, _>>();
    let not_json = match json {
        Ok(documents) => {
            return documents
                .into_iter()
                .try_for_each(|document| take(document, None, dump));
        }
        Err(error) => error,
    };
    ensure!(
        !not_json.is_eof(),
        "the JSON is cut short at line {}",
        not_json.line()
    );
    // A snippet would quote the file, which nothing has redacted.
    let options =
        serde_saphyr::options! { budget: None, with_snippet: false, strict_booleans: true };
    let documents: Vec<Value> =
        match serde_saphyr::from_str_multiple_with_options::<Value, _>(&text, options) {
            Ok(documents) => documents,
            Err(_) if text.trim_start().starts_with(['{', '[']) => {
                bail!("it is not valid JSON: {not_json}")
            }
            Err(error) => bail!(
                "it is neither JSON nor YAML ({}); {HOW_TO_SAVE}",
                Redacted::new(error.to_string())
            ),
        };
    ensure!(
        documents.iter().any(|document| !document.is_null()),
        "it is empty; {HOW_TO_SAVE}"
    );
    for document in documents.into_iter().filter(|document| !document.is_null()) {
        take(&serde_json::value::to_raw_value(&document)?, None, dump)?;
    }
    Ok(())
}

fn read_all(from: impl Read) -> anyhow::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    from.take(MAX_BYTES + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= MAX_BYTES, TOO_LARGE);
    Ok(bytes)
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Head<'a> {
    api_version: Option<String>,
    kind: Option<String>,
    #[serde(borrow)]
    items: Option<Vec<&'a RawValue>>,
}

/// Takes an object, a list or an array. In a PodList and its like, only the list says what the items are.
fn take(document: &RawValue, list: Option<&Head>, dump: &mut Dump) -> anyhow::Result<()> {
    let text = document.get();
    let head = if text.starts_with('[') && list.is_none() {
        Head {
            items: Some(serde_json::from_str(text)?),
            ..Head::default()
        }
    } else {
        serde_json::from_str(text).unwrap_or_default()
    };
    if let Some(items) = &head.items {
        ensure!(
            list.is_none_or(|outer| outer.kind.is_none() && head.kind.is_some()),
            "it has a list within a list"
        );
        return items
            .iter()
            .try_for_each(|item| take(item, Some(&head), dump));
    }
    let of_list = list
        .and_then(|list| list.kind.as_deref()?.strip_suffix("List"))
        .filter(|kind| !kind.is_empty());
    let api_version = head
        .api_version
        .as_deref()
        .or(list.and_then(|list| list.api_version.as_deref()))
        .unwrap_or("v1");
    let taken = match head.kind.as_deref().or(of_list) {
        Some("Event") => serde_json::from_str(text).map(|event| dump.events.push(event)),
        Some("DetectionPolicy") => {
            let policy: DetectionPolicy =
                serde_json::from_str(text).context("its DetectionPolicy is invalid")?;
            dump.policy = policy.spec;
            Ok(())
        }
        Some(kind) if is_readable(api_version, kind) => serde_json::from_str(text)
            .and_then(|object| Seen::decode(api_version, kind, &object))
            .map(|seen| dump.objects.push(seen)),
        Some(_) => Ok(()),
        None if list.is_some_and(|list| list.kind.is_some()) => {
            serde_json::from_str::<()>("an item without a kind")
        }
        None => bail!("it holds no Kubernetes objects; {HOW_TO_SAVE}"),
    };
    if taken.is_err() {
        let name =
            serde_json::from_str::<Value>(text).unwrap_or_default()["metadata"]["name"].take();
        eprintln!(
            "warning: skipped the object named {name}, which does not have the fields of its kind"
        );
    }
    Ok(())
}

fn report(rows: &[Row]) -> String {
    if rows.is_empty() {
        return "No symptoms.\n".into();
    }
    let mut table = Table::new();
    table
        .load_style(NOTHING)
        .set_header(["OPENS", "SUBJECT", "REASON", "COUNT", "SYMPTOM"]);
    for row in rows {
        let printable = |text: &str| text.replace(char::is_control, " ");
        let symptom = row
            .why_not
            .as_ref()
            .map_or(String::new(), |why| format!(" (no incident: {why})"));
        table.add_row([
            row.severity
                .map_or("no".into(), |severity| severity.to_string()),
            row.subject.to_string(),
            printable(&row.reason),
            row.count.to_string(),
            printable(&(row.symptom.truncated(100).to_string() + &symptom)),
        ]);
    }
    let opened = rows.iter().filter(|row| row.opens).count();
    format!(
        "{}\n\nSymptoms: {}. Incidents: {opened}.\n",
        table.trim_fmt(),
        rows.len()
    )
}
