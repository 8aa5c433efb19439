//! A short, seeded run of each target.

use stanch_fuzz::TARGETS;

#[test]
fn every_parser_keeps_its_properties_on_mutated_input() {
    for target in &TARGETS {
        let (name, fuzzed) = (target.name, target.fuzz(1, 2000));
        let is_sound = fuzzed.as_ref().is_ok_and(|report| report.accepted > 100);
        assert!(is_sound, "{name}: {fuzzed:?}");
    }
}
