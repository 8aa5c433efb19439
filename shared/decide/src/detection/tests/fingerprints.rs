//! Messages of one group have one fingerprint, and no two groups share theirs.

use std::collections::BTreeMap;

use proptest::prelude::*;

use super::*;
use crate::detection::mask::{canonical, mask};

/// Groups are separated by empty lines. They are model-labelled, and the names are invented.
const MESSAGES: &str = include_str!("messages.txt");

#[test]
fn repeats_share_a_fingerprint_and_different_faults_do_not() {
    let mut owners = BTreeMap::new();
    let mut faults = Vec::new();
    for group in MESSAGES.split("\n\n") {
        let events: Vec<_> = group
            .lines()
            .map(|message| event(&deployment(1, 1), "Odd", message, 1))
            .collect();
        let rows = dump(&events).replay(at(0), at(0));
        if rows.len() > 1 {
            faults.push(format!(
                "split: {:#?}",
                rows.iter()
                    .map(|row| row.symptom.as_str())
                    .collect::<Vec<_>>()
            ));
        }
        if let Some(other) = owners.insert(rows[0].fingerprint.clone(), group) {
            faults.push(format!("merged: {other}\nwith: {group}"));
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn a_symptom_still_reads_as_the_message() {
    let message = "Get \"http://10.1.2.3:8080/ready\" for pod web-7d9f8b6c54-x2k9p failed 3 times in 1m30s: exit code 2";
    assert_eq!(
        mask(message, ""),
        "Get \"http://<ip>:8080/ready\" for pod web-* failed <n> times in <n>: exit code 2"
    );
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn any_text_can_be_masked(text in r#"([-0-9a-f:.\[\](){}",; /é\n]|pod |rpc error: code = | desc = |\PC){0,80}"#) {
        let masked = mask(&text, "db-0");
        prop_assert!(canonical(&masked).len() <= 8 * text.len() + 8);
    }

    #[test]
    fn generated_names_and_ids_never_split_a_symptom(
        hash in "[bcdf2456789]{8,10}", suffix in "[bcdfghjklmnpqrstvwxz2456789]{5}", id in "[0-9a-f]{64}",
        revision in "[0-9a-f]{40}", short in "[0-9a-f]{12}", address: std::net::Ipv6Addr, port in 32768..61000,
    ) {
        let message = format!("pod web-{hash}-{suffix} in {id} ({short}) at main@sha1:{revision} from [{address}]:{port}");
        prop_assert_eq!(mask(&message, ""), "pod web-* in <id> (<id>) at main@sha1:<id> from <ip>:<n>");
    }
}
