//! Which faults share a page: those of one cause, and those of a storm too large to page one by one.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::ResourceExt;
use stanch_api::{Incident, Managed, NotificationChannel, SentPage, SignalClass};

use super::{
    Message, Purpose, Round,
    index::short_hash,
    news::is_critical,
    schedule::{Due, thread_for},
};

/// How many pages one interval may open for Critical faults, and how many for the others.
const MAX_CRITICAL_PAGES: usize = 20;
const MAX_OTHER_PAGES: usize = 10;
const STORM: &str = "storm";

/// Names what the fault has in common with others, where that lies outside its workload. Two
/// workloads that crash or run out of memory in the same words have nothing in common.
fn cause_of(incident: &Incident) -> Option<String> {
    use SignalClass as C;
    let spec = &incident.spec;
    let scope = match spec.signal_class? {
        C::Node | C::Eviction => None,
        // The scheduler says the same of two teams' unrelated mistakes.
        C::Scheduling | C::ImagePull | C::ContainerConfig | C::Volume | C::Quota => {
            spec.subject.namespace.as_deref()
        }
        _ => return None,
    };
    let parts = [
        scope.unwrap_or_default(),
        &spec.reason,
        spec.symptom.as_deref()?,
    ];
    Some(short_hash(&parts.join("\n")))
}

/// Faults that go on one page, and when the first of them is due.
struct Group<'a> {
    cause: Option<String>,
    due: Timestamp,
    incidents: Vec<&'a Incident>,
}

fn join<'a>(groups: &mut Vec<Group<'a>>, new: Group<'a>) {
    let same = |group: &&mut Group| new.cause.is_some() && group.cause == new.cause;
    match groups.iter_mut().find(same) {
        Some(group) => {
            group.due = group.due.min(new.due);
            group.incidents.extend(new.incidents);
        }
        None => groups.push(new),
    }
}

/// A Critical fault never joins a lesser page, which its responder may have put off.
pub(super) fn plan<'a>(
    round: &mut Round<'a>,
    channel: &NotificationChannel,
    owed: &[Due<'a>],
    now: Timestamp,
) {
    for (critical, limit) in [(true, MAX_CRITICAL_PAGES), (false, MAX_OTHER_PAGES)] {
        let recent = channel.state().recent_pages.iter().filter(|page| {
            page.critical == critical && page.at.0 + channel.spec.digest.interval.0 > now
        });
        let recent: Vec<_> = recent.collect();
        let page_of = |group: &Group| {
            let mut pages = recent.iter();
            pages.find(|page| page.cause.is_some() && page.cause == group.cause)
        };
        let mut groups = Vec::new();
        for &(due, incident) in owed.iter().filter(|(_, it)| is_critical(it) == critical) {
            let (cause, incidents) = (cause_of(incident), vec![incident]);
            join(
                &mut groups,
                Group {
                    cause,
                    due,
                    incidents,
                },
            );
        }
        let new = groups.iter().filter(|it| page_of(it).is_none()).count();
        if recent.len() + new > limit {
            for mut group in std::mem::take(&mut groups) {
                if page_of(&group).is_none() {
                    group.cause = Some(STORM.to_owned());
                }
                join(&mut groups, group);
            }
        }
        for group in groups {
            if group.due > now {
                round.look_again_at(group.due);
                continue;
            }
            let joined = page_of(&group).map(|page| page.thread.clone());
            let is_shared = group.cause.is_some();
            let own = thread_for(group.incidents[0], &channel.name_any(), is_shared);
            let page = joined.is_none().then(|| SentPage {
                at: Time(now),
                critical,
                cause: group.cause,
                thread: own.clone(),
            });
            round.messages.push(Message {
                page,
                ..Message::new(Purpose::Open, group.incidents, joined.unwrap_or(own))
            });
        }
    }
}
