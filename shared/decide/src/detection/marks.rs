//! High-water marks: how far each source has been counted. They make counting safe to repeat.

use std::{collections::BTreeMap, fmt};

use stanch_api::Source;

/// The count is exact while at most this many sources are repeating, and a lower bound beyond.
pub const MAX_SOURCES: usize = 1200;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Occurrence {
    pub count: u32,
    pub first: i64,
    pub last: i64,
    /// False for a consequence, which shows that the fault goes on but is not another instance of it.
    pub counts: bool,
}

impl Occurrence {
    pub fn of(source: &Source, counts: bool) -> Self {
        Self {
            count: source.count,
            first: source.first,
            last: source.last,
            counts,
        }
    }
}

/// Stored as one string, so that the API server does not track an owner for each entry.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Marks {
    /// No source that was forgotten had occurred after this second.
    forgotten_until: Option<i64>,
    /// The count and the latest second of each source.
    sources: BTreeMap<u64, (u32, i64)>,
}

impl Marks {
    pub fn read(stored: Option<&str>) -> Self {
        let mut marks = Self::default();
        for entry in stored.unwrap_or_default().split(' ') {
            let numbers: Option<Vec<u64>> = entry
                .split('.')
                .map(|n| u64::from_str_radix(n, 16).ok())
                .collect();
            match numbers.as_deref() {
                Some(&[second]) => marks.forgotten_until = Some(second.cast_signed()),
                Some(&[id, count, last]) => {
                    marks.sources.insert(
                        id,
                        (count.try_into().unwrap_or(u32::MAX), last.cast_signed()),
                    );
                }
                _ => {}
            }
        }
        marks
    }

    /// By how much an occurrence goes beyond the marks. `None` means that it is nothing new.
    pub fn gain(&self, id: u64, occurrence: &Occurrence) -> Option<u32> {
        match (self.sources.get(&id), self.forgotten_until) {
            (Some(&(counted, _)), _) => occurrence
                .count
                .checked_sub(counted)
                .filter(|&gain| gain > 0),
            (None, Some(until)) if occurrence.last <= until => None,
            // It may be a forgotten one, of which only the latest occurrence is sure to be new.
            (None, Some(until)) if occurrence.first <= until => Some(occurrence.count.min(1)),
            (None, _) => Some(occurrence.count),
        }
    }

    /// Raises the marks, and gives the number of new instances, or `None` if nothing was new.
    pub fn advance(&mut self, occurrences: &BTreeMap<u64, Occurrence>) -> Option<u64> {
        let mut total = None;
        for (&id, occurrence) in occurrences {
            if let Some(gain) = self.gain(id, occurrence) {
                *total.get_or_insert(0) += if occurrence.counts {
                    u64::from(gain)
                } else {
                    0
                };
                self.sources.insert(id, (occurrence.count, occurrence.last));
            }
        }
        if let Some(excess) = self.sources.len().checked_sub(MAX_SOURCES) {
            let mut by_age: Vec<_> = self
                .sources
                .iter()
                .map(|(&id, &(_, last))| (last, id))
                .collect();
            by_age.sort_unstable();
            for &(last, id) in &by_age[..excess] {
                self.sources.remove(&id);
                self.forgotten_until = self.forgotten_until.max(Some(last));
            }
        }
        total
    }

    pub fn has_counted(&self) -> bool {
        self.sources.values().any(|&(count, _)| count > 0)
    }

    /// The latest second of any source, by the reporters' own clocks.
    pub fn latest(&self) -> i64 {
        self.sources
            .values()
            .map(|&(_, last)| last)
            .max()
            .unwrap_or_default()
    }
}

impl fmt::Display for Marks {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let floor = self.forgotten_until.map(|second| format!("{second:x}"));
        let sources = self
            .sources
            .iter()
            .map(|(id, (count, last))| format!("{id:x}.{count:x}.{last:x}"));
        f.write_str(
            &floor
                .into_iter()
                .chain(sources)
                .collect::<Vec<_>>()
                .join(" "),
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn occurrences(ids: std::ops::Range<u32>, count: u32) -> BTreeMap<u64, Occurrence> {
        let at = |id| 1_800_000_000 + i64::from(id);
        ids.map(|id| {
            (
                u64::from(id),
                Occurrence {
                    count,
                    first: at(id),
                    last: at(id),
                    counts: true,
                },
            )
        })
        .collect()
    }

    #[test]
    fn a_repeat_or_a_late_copy_adds_nothing_and_an_update_adds_its_increase() {
        let mut marks = Marks::default();
        assert_eq!(marks.advance(&occurrences(0..1000, 3)), Some(3000));
        let mut marks = Marks::read(Some(&marks.to_string()));
        assert_eq!(marks.advance(&occurrences(0..1000, 3)), None);
        assert_eq!(marks.advance(&occurrences(0..1000, 2)), None);
        assert_eq!(marks.advance(&occurrences(0..10, 5)), Some(20));
    }

    #[test]
    fn past_the_limit_the_marks_stay_bounded_and_nothing_counts_twice() {
        let mut marks = Marks::default();
        assert_eq!(marks.advance(&occurrences(0..5000, 1)), Some(5000));
        let stored = marks.to_string();
        assert!(stored.len() < 32_000, "{}", stored.len());
        let mut marks = Marks::read(Some(&stored));
        assert_eq!(marks.advance(&occurrences(0..5000, 1)), None);
        assert_eq!(marks.advance(&occurrences(5000..5100, 1)), Some(100));
    }
}
