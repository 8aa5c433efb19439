//! The lifecycle's metrics under Lambda: log lines in CloudWatch's embedded metric format.

use std::sync::atomic::{AtomicBool, Ordering};

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};
use stanch_api::{
    Managed,
    metrics::{Measured, Sample, Unit},
};

static IS_ON: AtomicBool = AtomicBool::new(false);

pub(crate) fn turn_on() {
    IS_ON.store(true, Ordering::Relaxed);
}

/// Reports a status write that has succeeded.
pub(crate) fn report<K: Managed>(before: &K, after: &K, now: Timestamp) {
    if IS_ON.load(Ordering::Relaxed)
        && let Ok(before) = Measured::deserialize(json!(before))
        && let Ok(after) = Measured::deserialize(json!(after))
    {
        for sample in after.samples_since(&before, K::KIND, now) {
            println!("{}", line(&sample, now));
        }
    }
}

fn line(sample: &Sample, now: Timestamp) -> Value {
    let name = sample.metric.name;
    let unit = match sample.metric.unit {
        Unit::Seconds => "Seconds",
        Unit::Events | Unit::Objects => "Count",
    };
    let dimensions: Vec<_> = sample.labels.iter().map(|(key, _)| key).collect();
    let mut line = json!({
        "_aws": {
            "Timestamp": now.as_millisecond(),
            "CloudWatchMetrics": [{
                "Namespace": "Stanch",
                "Dimensions": [dimensions],
                "Metrics": [{ "Name": name, "Unit": unit }],
            }],
        },
        name: sample.value,
    });
    for (key, value) in &sample.labels {
        line[key] = json!(value);
    }
    line
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_name_that_the_directive_gives_is_a_member_of_the_line() {
        let sample = Sample {
            metric: stanch_api::metrics::ALL[0],
            labels: vec![("class", "Memory".into())],
            value: 2.0,
        };
        let line = line(&sample, Timestamp::from_second(5).unwrap());
        let directive = &line["_aws"]["CloudWatchMetrics"][0];
        assert_eq!(line["_aws"]["Timestamp"], 5000);
        assert_eq!(
            line[directive["Dimensions"][0][0].as_str().unwrap()],
            "Memory"
        );
        assert_eq!(line[directive["Metrics"][0]["Name"].as_str().unwrap()], 2.0);
    }
}
