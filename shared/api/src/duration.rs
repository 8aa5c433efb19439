use std::fmt;

use jiff::{
    SignedDuration,
    fmt::friendly::{Spacing, SpanPrinter},
};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error};

use crate::schema::literal_schema;

/// A length of time in Kubernetes' spelling, such as `90s` or `1h30m`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Duration(pub SignedDuration);

literal_schema!(Duration, {
    "type": "string",
    "maxLength": 32,
    "pattern": r"^(0|([0-9]{1,6}(\.[0-9]+)?(ns|us|µs|ms|s|m|h))+)$"
});

impl Duration {
    pub const fn minutes(count: i64) -> Self {
        Self(SignedDuration::from_mins(count))
    }

    pub const fn hours(count: i64) -> Self {
        Self(SignedDuration::from_hours(count))
    }
}

impl fmt::Display for Duration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const PRINTER: SpanPrinter = SpanPrinter::new().spacing(Spacing::None);
        f.write_str(&PRINTER.duration_to_string(&self.0))
    }
}

impl Serialize for Duration {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Duration {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let parsed: std::time::Duration = kube::core::Duration::deserialize(deserializer)?.into();
        parsed.try_into().map(Self).map_err(D::Error::custom)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_are_written_as_people_write_them() {
        for (given, written) in [
            ("180s", "3m"),
            ("1.5h", "1h30m"),
            ("72h", "72h"),
            ("0", "0s"),
        ] {
            let duration: Duration = serde_json::from_value(given.into()).unwrap();
            assert_eq!(duration.to_string(), written);
        }
    }
}
