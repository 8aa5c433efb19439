//! Minor Warnings, in greater numbers than anyone would read.

use super::*;

fn warning(namespace: u64, service: u64, count: u32) -> Value {
    let home = json!({ "metadata": { "namespace": format!("team-{namespace}") } });
    let service = object("v1", "Service", &format!("s{service}"), home);
    event(&service, "Odd", "it is odd", count)
}

fn storm_of(warnings: u64, namespaces: u64) -> Detector {
    let events = (0..warnings).map(|number| warning(number % namespaces, number, 1));
    Detector::seeing(&events.collect::<Vec<_>>())
}

#[test]
fn a_storm_opens_a_bounded_number_of_incidents_and_counts_every_warning() {
    for (warnings, namespaces, incidents) in
        [(100, 1, 100), (500, 1, 101), (500, 5, 105), (500, 500, 121)]
    {
        let summary = storm_of(warnings, namespaces).summary();
        assert_eq!(summary.len(), incidents, "{warnings} in {namespaces}");
        let counted = summary.iter().map(|(_, count)| count);
        assert_eq!(counted.sum::<u64>(), warnings);
    }
}

#[test]
fn a_storm_says_what_it_folded_and_takes_in_nothing_else() {
    let mut detector = storm_of(100, 1);
    let killed = pod(1, backing_off("OOMKilled", 137, 0));
    detector.see(&[warning(0, 0, 7), warning(0, 777, 3), killed]);
    let [first, .., kill, folded] = &detector.incidents[..] else {
        panic!("{:?}", detector.summary());
    };
    assert_eq!(kill.spec.reason, "OOMKilled");
    assert!(detector.summary().contains(&(SignalClass::Other, 7)));
    assert_eq!(first.spec.subject.kind, "Service");
    assert_eq!(folded.spec.subject.to_string(), "Namespace team-0");
    let status = folded.state();
    assert_eq!(
        (&*folded.spec.reason, status.count),
        (storm::REASON, Some(3))
    );
    assert!(
        status
            .latest_message
            .as_ref()
            .unwrap()
            .contains("team-0/s777")
    );
    assert_eq!(
        json!(status.related_symptoms),
        json!(["Odd on a Service in team-0: it is odd"])
    );
}
