//! `stanch coverage`.

use std::{collections::BTreeMap, process::ExitCode, time::Duration};

use comfy_table::{Table, presets::NOTHING};
use indicatif::{ProgressBar, ProgressStyle};
use stanch_gitops::{
    Error, Form, Reason,
    offline::{self, Finding, Outcome},
};

use super::{Output, explain, print, print_json, selection::Repository};

/// Say, for every container in a repository, whether Stanch could raise its memory limit
#[derive(Debug, clap::Args)]
pub struct Coverage {
    #[command(flatten)]
    repository: Repository,
    #[arg(long, short, value_enum, default_value = "text")]
    output: Output,
}

impl Coverage {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        let style =
            ProgressStyle::with_template("{spinner} root {pos} of {len}, {elapsed}: {wide_msg}")?;
        let bar = ProgressBar::new(0).with_style(style);
        bar.enable_steady_tick(Duration::from_millis(200));
        let examined = self.examine(bar.clone()).await;
        bar.finish_and_clear();
        let findings = match examined {
            Ok(findings) => findings,
            Err(error) => return explain(error),
        };
        match self.output {
            Output::Json => print_json(&findings)?,
            Output::Text => print(&report(&findings))?,
        };
        let failure = findings.iter().find_map(|finding| match &finding.outcome {
            Outcome::Failed { message } => Some(message),
            _ => None,
        });
        failure.map_or(Ok(ExitCode::SUCCESS), |message| {
            anyhow::bail!("the report is incomplete: {message}")
        })
    }

    async fn examine(&self, bar: ProgressBar) -> Result<Vec<Finding>, Error> {
        let (checkout, options) = self.repository.open().await?;
        offline::coverage(&checkout, &options, move |finding, begun, roots| {
            // A log has no line to redraw, so it gets one for each root.
            if bar.is_hidden() && bar.position() < begun as u64 {
                eprintln!("root {begun} of {roots}");
            }
            bar.set_length(roots as u64);
            bar.set_position(begun as u64);
            bar.set_message(format!("{}: {}", finding.root, subject(finding)));
        })
        .await
    }
}

fn subject(finding: &Finding) -> String {
    match (&finding.workload, &finding.container) {
        (Some(workload), Some(container)) => format!("{workload} {container}"),
        (Some(workload), None) => workload.to_string(),
        (None, _) => "not rendered".into(),
    }
}

fn report(findings: &[Finding]) -> String {
    let mut lines = Vec::new();
    let mut forms: BTreeMap<Form, [usize; 2]> = BTreeMap::new();
    let mut reasons: BTreeMap<Reason, [usize; 2]> = BTreeMap::new();
    for root in findings.chunk_by(|a, b| a.root == b.root) {
        lines.push(root[0].root.clone());
        for finding in root {
            let verdict = match &finding.outcome {
                Outcome::Fixable {
                    form,
                    file,
                    line,
                    override_added,
                } => {
                    forms.entry(*form).or_default()[usize::from(*override_added)] += 1;
                    format!(
                        "fixable {} {file}:{line}",
                        if *override_added {
                            "by overriding"
                        } else {
                            "at"
                        }
                    )
                }
                Outcome::Refused(refusal) => {
                    reasons.entry(refusal.reason).or_default()
                        [usize::from(finding.workload.is_none())] += 1;
                    match &refusal.file {
                        Some(file) if !refusal.message.contains(file) => {
                            format!("{} (see {file})", refusal.message)
                        }
                        _ => refusal.message.clone(),
                    }
                }
                Outcome::Failed { message } => message.clone(),
            };
            lines.push(format!("  {}: {verdict}", subject(finding)));
        }
    }
    let unlimited = reasons
        .remove(&Reason::NotSet)
        .map_or(0, |counts| counts[0]);
    let fixable: usize = forms.values().flatten().sum();
    let limits = fixable + reasons.values().map(|counts| counts[0]).sum::<usize>();
    lines.extend(table(
        ["Fixable, by form", "In place", "By override"],
        &forms,
    ));
    lines.extend(table(
        ["Not fixable, by reason", "Limits", "Roots"],
        &reasons,
    ));
    lines.push(format!(
        "\nMemory limits fixable: {fixable} of {limits}. Containers with no limit: {unlimited}.\n"
    ));
    lines.join("\n")
}

fn table(header: [&str; 3], counts: &BTreeMap<impl std::fmt::Debug, [usize; 2]>) -> Option<String> {
    let mut table = Table::new();
    table.load_style(NOTHING).set_header(header);
    table.add_rows(counts.iter().map(|(name, [first, second])| {
        [format!("{name:?}"), first.to_string(), second.to_string()]
    }));
    (!counts.is_empty()).then(|| format!("\n{}", table.trim_fmt()))
}
