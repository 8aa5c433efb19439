//! What a campaign really did, so that a pass cannot be an empty one.

use std::{collections::BTreeMap, fmt};

use crate::plan::WriteFault;

#[derive(Clone, Debug, Default)]
pub struct Tally {
    pub schedules: usize,
    pub invocations: u64,
    /// By sort of fault and seam.
    pub faults: BTreeMap<String, u64>,
    /// For each outside write: how often it was tried, stopped before, and stopped after.
    pub sites: BTreeMap<String, [u64; 3]>,
}

impl Tally {
    pub(crate) fn count_fault(&mut self, seam: &str, fault: impl fmt::Debug) {
        *self.faults.entry(format!("{seam} {fault:?}")).or_default() += 1;
    }

    pub(crate) fn count_write(&mut self, site: &str, fault: Option<WriteFault>) {
        let [tried, before, after] = self.sites.entry(site.to_owned()).or_default();
        *tried += 1;
        *before += u64::from(fault == Some(WriteFault::StopBefore));
        *after += u64::from(fault == Some(WriteFault::StopAfter));
    }

    pub fn add(&mut self, other: Self) {
        self.schedules += other.schedules;
        self.invocations += other.invocations;
        for (fault, count) in other.faults {
            *self.faults.entry(fault).or_default() += count;
        }
        for (site, counts) in other.sites {
            let totals = self.sites.entry(site).or_default();
            for (total, count) in totals.iter_mut().zip(counts) {
                *total += count;
            }
        }
    }

    pub fn total_faults(&self) -> u64 {
        self.faults.values().sum()
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "  tried  before   after  write")?;
        for (site, [tried, before, after]) in &self.sites {
            writeln!(f, "{tried:7} {before:7} {after:7}  {site}")?;
        }
        writeln!(f, "\n  times  fault")?;
        for (fault, count) in &self.faults {
            writeln!(f, "{count:7}  {fault}")?;
        }
        let is_covered = |[_, before, after]: &&[u64; 3]| *before > 0 && *after > 0;
        write!(
            f,
            "\n{} schedules, {} invocations, {} faults. {} of {} writes were stopped both before and after.",
            self.schedules,
            self.invocations,
            self.total_faults(),
            self.sites.values().filter(is_covered).count(),
            self.sites.len()
        )
    }
}
