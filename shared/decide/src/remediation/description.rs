//! What Stanch writes on a Git host: the pull request and its comments.

use kube::ResourceExt;
use stanch_api::{Action, Incident, Managed, RemediationRequest, RenderedDifference, names};
use stanch_redact::Redacted;

use super::{checks, phases::is_recent, pull::Background};
use crate::markdown::{block, code, text};

/// Under GitHub's limit of 65,536 characters.
const MAX_BODY_BYTES: usize = 60_000;

pub(super) fn full_name(request: &RemediationRequest) -> String {
    format!(
        "{}/{}",
        request.namespace().unwrap_or_default(),
        request.name_any()
    )
}

fn bullets<'a>(lines: impl IntoIterator<Item = &'a Redacted>) -> String {
    lines
        .into_iter()
        .map(|line| format!("- {}", text(line)))
        .collect::<Vec<_>>()
        .join("\n")
}

pub fn body(request: &RemediationRequest, background: &Background) -> Redacted {
    let incident = background.incident.as_ref();
    let hypothesis = incident.and_then(|incident| incident.state().hypothesis.as_ref());
    let evidence = if request.spec.evidence.is_empty() {
        hypothesis
            .map(|h| h.evidence.as_slice())
            .unwrap_or_default()
    } else {
        &request.spec.evidence
    };
    let evidence = evidence
        .iter()
        .map(Redacted::as_str)
        .collect::<Vec<_>>()
        .join("\n");
    let sections = [
        (
            "What happened",
            what_happened(request, incident) + &whose(background),
        ),
        (
            "Evidence",
            if evidence.is_empty() {
                evidence
            } else {
                block("text", &evidence)
            },
        ),
        (
            "Earlier changes",
            earlier_changes(request, &background.history),
        ),
        ("Why this value", bullets(&request.spec.rationale)),
        ("Rendered difference", rendered_difference(request)),
        ("After the merge", after_the_merge(request)),
        ("How to undo it", how_to_undo(request)),
    ];
    let written = sections.iter().filter(|(_, content)| !content.is_empty());
    let mut parts: Vec<_> = written
        .map(|(heading, content)| format!("### {heading}\n\n{content}"))
        .collect();
    let status = request.state();
    parts.push(format!(
        "---\n\nOpened by Stanch for the request {}, under the policy {}. Plan {}.",
        code(&full_name(request)),
        code(status.policy_revision.as_deref().unwrap_or_default()),
        code(status.plan_digest.as_deref().unwrap_or_default()),
    ));
    Redacted::new(parts.join("\n\n")).truncated(MAX_BODY_BYTES)
}

/// The cluster and the owner, since one repository may serve many of each.
fn whose(background: &Background) -> String {
    let incident = background.incident.as_ref();
    let owner = incident.and_then(|it| it.state().ownership.as_ref()?.owner.as_deref());
    let lines = [("Cluster", background.cluster.as_deref()), ("Owner", owner)].into_iter();
    lines
        .filter_map(|(label, name)| Some(["\n\n", label, ": ", &code(name?)].concat()))
        .collect()
}

fn what_happened(request: &RemediationRequest, incident: Option<&Incident>) -> String {
    let spec = &request.spec;
    let target = code(&spec.target_ref.to_string());
    if let Some(failed) = &spec.revert_of {
        return format!(
            "The change that the request {} made to {target} failed its verification.",
            code(failed)
        );
    }
    let Some(incident) = incident else {
        return format!(
            "A change to {target} was requested for the incident {}.",
            code(&spec.incident_ref.name)
        );
    };
    let status = incident.state();
    let container = incident
        .spec
        .container
        .as_deref()
        .map(|name| format!(" in the container {}", code(name)));
    let times = match status.count {
        None | Some(0 | 1) => String::new(),
        Some(count) => format!(" {count} times"),
    };
    let since = status
        .first_seen
        .as_ref()
        .map(|time| format!(", first at {}", time.0.strftime("%F %T UTC")));
    format!(
        "{} reported {}{}{times}{}. This is the incident {}.",
        code(&incident.spec.subject.to_string()),
        code(&incident.spec.reason),
        container.unwrap_or_default(),
        since.unwrap_or_default(),
        code(&incident.name_any()),
    )
}

/// What Stanch merged for the same target in the week before this plan, so that a reviewer sees a
/// raise that keeps coming back.
fn earlier_changes(request: &RemediationRequest, history: &[RemediationRequest]) -> String {
    let Some(planned_at) = &request.state().phase_since else {
        return String::new();
    };
    let mut merged: Vec<_> = history
        .iter()
        .filter(|earlier| earlier.state().is_merged() && is_recent(earlier.state(), planned_at.0))
        .collect();
    merged.sort_by_key(|earlier| earlier.creation_timestamp());
    let lines = merged.iter().filter_map(|earlier| {
        let status = earlier.state();
        Some(format!(
            "\n- {} in <{}>. {}: {}",
            code(&earlier.merged_action().to_string()),
            status.pull_request.as_ref()?.url,
            status.phase,
            text(status.message.as_deref().unwrap_or_default())
        ))
    });
    match merged.len() {
        0 => String::new(),
        count => format!(
            "This is change number {} to this target in 7 days.\n{}",
            count + 1,
            lines.collect::<String>()
        ),
    }
}

fn diff_lines(difference: &RenderedDifference) -> String {
    let note = if difference.derived {
        " (follows from the change)"
    } else {
        ""
    };
    let sides = [('-', &difference.before), ('+', &difference.after)].into_iter();
    let sides = sides.filter_map(|(sign, value)| {
        Some(format!("{sign}   {}", value.as_ref()?.replace('\n', " ")))
    });
    [format!("  {}{note}", difference.field)]
        .into_iter()
        .chain(sides)
        .collect::<Vec<_>>()
        .join("\n")
}

fn rendered_difference(request: &RemediationRequest) -> String {
    let status = request.state();
    let (Some(proof), Some(source)) = (&status.proof, &status.source) else {
        return String::new();
    };
    let diff = proof
        .differences
        .iter()
        .map(diff_lines)
        .collect::<Vec<_>>()
        .join("\n");
    format!(
        "Stanch rendered what {} delivers, at {}, with and without this edit. Nothing else differs.\n\n{}\n\n{}",
        code(source.delivered_by.as_deref().unwrap_or_default()),
        source.base_commit,
        block("diff", &diff),
        bullets(&proof.notes),
    )
    .trim_end()
    .to_owned()
}

fn after_the_merge(request: &RemediationRequest) -> String {
    let checks: Vec<_> = checks::required(&request.spec)
        .iter()
        .map(|check| code(&check.to_string()))
        .collect();
    let verification = &request.spec.verification;
    format!(
        "Stanch checks that {} hold for {}, waits at most {} for that, and comments here with the result.",
        checks.join(", "),
        verification.stable_for,
        verification.timeout
    )
}

fn how_to_undo(request: &RemediationRequest) -> String {
    let cancel = format!(
        "kubectl -n {} annotate rr {} {}=true",
        request.namespace().unwrap_or_default(),
        request.name_any(),
        names::CANCEL_ANNOTATION
    );
    let (previous, _) = request.spec.action.values();
    let caution = match request.spec.action {
        Action::RollbackImage(_) => {
            " The rollback does not undo data changes that the newer image made."
        }
        _ => "",
    };
    format!(
        "- Before the merge: close this pull request, and Stanch will not propose this change for 7 days. To withdraw only this request, run {}.\n\
         - After the merge: revert the merge commit, which puts back {}.{caution}",
        code(&cancel),
        code(&previous),
    )
}

/// A comment that is one plain statement.
pub fn note(heading: &str, message: &str) -> Redacted {
    Redacted::new(format!("**{heading}** {}", text(message)))
}
