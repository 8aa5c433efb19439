//! `stanch silence`.

use std::process::ExitCode;

use jiff::{SignedDuration, Span, SpanRelativeTo, Timestamp};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use serde_json::{Map, json};
use stanch_api::{
    Incident, IncidentSelector, Managed, Silence, SilenceSpec, incident_condition, names,
};
use stanch_runtime::Cluster;

use super::{Signature, actions::annotate, refuse, visible};
use crate::{Connection, output::print};

const LONGEST: SignedDuration = SignedDuration::from_hours(366 * 24);
/// Each key as it is typed, and its field.
const KEYS: [(&str, &str); 9] = [
    ("namespace", "namespace"),
    ("workload", "workload"),
    ("kind", "workloadKind"),
    ("workload-kind", "workloadKind"),
    ("incident", "incident"),
    ("reason", "reason"),
    ("class", "signalClass"),
    ("signal-class", "signalClass"),
    ("severity", "severity"),
];
const KINDS: [&str; 7] = [
    "deployment",
    "statefulset",
    "daemonset",
    "cronjob",
    "job",
    "pod",
    "node",
];

/// Mute messages and proposals for a time. Detection and diagnosis go on
#[derive(clap::Args)]
pub struct Mute {
    /// NAMESPACE/WORKLOAD, KIND/WORKLOAD, or KEY=VALUE,... with the keys namespace, workload, kind,
    /// incident, reason, class and severity. In a name, * stands for any text
    #[arg(value_parser = selector)]
    selector: IncidentSelector,
    /// How long, such as 30m, 2h or 3d
    #[arg(long = "for", value_name = "DURATION", value_parser = length, required_unless_present = "end")]
    length: Option<SignedDuration>,
    /// End the silence that has this selector
    #[arg(long, conflicts_with = "length")]
    end: bool,
    #[command(flatten)]
    signature: Signature,
    #[command(flatten)]
    pub(super) connection: Connection,
}

fn length(text: &str) -> Result<SignedDuration, &'static str> {
    let span = text.parse::<Span>().ok();
    span.and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()).ok())
        .filter(|length| (SignedDuration::from_secs(1)..=LONGEST).contains(length))
        .ok_or("give a time between 1s and 366d, such as 30m, 2h or 3d")
}

fn selector(text: &str) -> Result<IncidentSelector, String> {
    let terms: Vec<_> = match text.split_once('/').filter(|_| !text.contains('=')) {
        Some((kind, name)) if KINDS.contains(&kind.to_lowercase().as_str()) => {
            vec![Some(("kind", kind)), Some(("workload", name))]
        }
        Some((namespace, name)) => vec![Some(("namespace", namespace)), Some(("workload", name))],
        None => text.split(',').map(|term| term.split_once('=')).collect(),
    };
    let mut fields = Map::new();
    for term in terms {
        let (key, value) = term.ok_or("write it as NAMESPACE/WORKLOAD, or as in namespace=shop")?;
        let (key, value) = (key.trim().trim_start_matches("stanch.dev/"), value.trim());
        let (_, field) = KEYS.iter().find(|(known, _)| *known == key).ok_or(format!(
            "{key} is none of namespace, workload, kind, incident, reason, class and severity"
        ))?;
        let is_name = value
            .chars()
            .all(|c| c.is_alphanumeric() || "-_.*".contains(c));
        if !is_name || !(1..=253).contains(&value.len()) {
            return Err(format!(
                "{key} must be a name, in which * stands for any text"
            ));
        }
        if fields.insert((*field).to_owned(), json!(value)).is_some() {
            return Err(format!("{key} is given twice; make a silence for each"));
        }
    }
    serde_json::from_value(fields.into()).map_err(|error| error.to_string())
}

impl Mute {
    pub async fn run(self, cluster: &Cluster) -> anyhow::Result<ExitCode> {
        let now = Timestamp::now();
        let mut silences: Vec<Silence> = cluster.list(None, "").await?;
        let is_over = |silence: &mut Silence| {
            silence.spec.until.0 <= now || (self.end && silence.spec.selector == self.selector)
        };
        let mut has_ended_one = false;
        for over in silences.extract_if(.., is_over) {
            cluster.delete(&over).await?;
            has_ended_one |= over.spec.until.0 > now;
        }
        let mut selected: Vec<Incident> = visible(cluster, None, Incident::OPEN).await?;
        selected.retain(|incident| self.selector.selects(incident));
        let (selector, count) = (self.selector.to_string(), selected.len());

        if let Some(length) = self.length {
            // Named after its selector, so that giving it again changes the end.
            let name = names::dns_label(&selector, &names::sha256_hex(selector.as_bytes())[..8]);
            let spec = SilenceSpec {
                selector: self.selector,
                until: Time(now + length),
                by: self.signature.by(cluster).await?,
                note: self.signature.note,
            };
            let silence = cluster.apply(&Silence::new(&name, spec), "stanch").await?;
            return print(&format!(
                "{}. Open incidents that it mutes: {count}.\n",
                silence.describe()
            ));
        }
        if !has_ended_one {
            return refuse(&format!(
                "no silence has the selector {selector}; `stanch status` lists them"
            ));
        }
        for incident in &selected {
            if incident
                .state()
                .conditions
                .is_true(incident_condition::SILENCED)
                && !incident.is_held()
                && Silence::muting(&silences, incident, now).is_none()
            {
                annotate(cluster, incident, names::REINVESTIGATE_ANNOTATION, true).await?;
            }
        }
        print(&format!("The silence of {selector} has ended.\n"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_selector_is_read_in_each_of_its_spellings() {
        for (typed, meant) in [
            ("shop/checkout", "namespace=shop,workload=checkout"),
            ("Deployment/checkout", "kind=Deployment,workload=checkout"),
            (
                "class=Memory, namespace=team-*",
                "namespace=team-*,class=Memory",
            ),
            (
                "stanch.dev/workload=api,stanch.dev/severity=Low",
                "workload=api,severity=Low",
            ),
        ] {
            assert_eq!(selector(typed).unwrap().to_string(), meant);
        }
    }

    #[test]
    fn a_selector_that_could_mute_the_wrong_thing_is_refused() {
        for (typed, cause) in [
            ("", "NAMESPACE/WORKLOAD"),
            ("shop", "NAMESPACE/WORKLOAD"),
            ("app=web", "app is none of"),
            ("namespace!=shop", "is none of"),
            ("shop/", "must be a name"),
            ("workload=a,workload=b", "twice"),
            ("class=Memroy", "CrashLoop"),
        ] {
            let error = selector(typed).unwrap_err();
            assert!(error.contains(cause), "{typed}: {error}");
        }
    }

    #[test]
    fn a_length_is_positive_and_bounded() {
        assert_eq!(length("1d2h"), Ok(SignedDuration::from_hours(26)));
        for typed in ["2", "0s", "-1h", "400d", "soon"] {
            assert!(length(typed).is_err(), "{typed}");
        }
    }
}
