//! What a seed decides: each workload's story and faults, and what befalls the whole round.

use std::hash::{DefaultHasher, Hash, Hasher};

use fastrand::Rng;

use crate::Guard;

/// Only the first few passes of a site can fail, so every schedule has an end.
const FAULTY_PASSES: u32 = 3;
/// Workloads break, and upheavals come, within this many steps.
pub const EVENTFUL_STEPS: u32 = 12;

/// What goes wrong with a workload, and what people then do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Story {
    /// An OOM kill, whose pull request a reviewer merges.
    Merged,
    /// The policy lets it merge unreviewed.
    AutoMerged,
    /// The first raise is too small.
    MergedTwice,
    /// A reviewer closes the pull request.
    Closed,
    /// A person pushes to its branch, and leaves it open.
    TakenOver,
    /// A person rejects the incident.
    Rejected,
    /// A person deletes the request.
    Deleted,
    /// Its file is outside the policy's paths.
    ForbiddenPath,
    /// No policy selects it.
    Uncovered,
    /// A crash that only the model can explain.
    Riddle,
    /// A Warning Event that repeats.
    Warnings,
}

impl Story {
    pub const ALL: [Self; 11] = [
        Self::Merged,
        Self::Deleted,
        Self::ForbiddenPath,
        Self::Riddle,
        Self::Warnings,
        Self::AutoMerged,
        Self::MergedTwice,
        Self::Closed,
        Self::TakenOver,
        Self::Rejected,
        Self::Uncovered,
    ];

    pub fn pull_requests(self) -> usize {
        match self {
            Self::ForbiddenPath | Self::Uncovered | Self::Riddle | Self::Warnings => 0,
            Self::MergedTwice => 2,
            _ => 1,
        }
    }

    /// The memory limit that Git must end with.
    pub fn final_limit(self) -> &'static str {
        match self {
            Self::Merged | Self::AutoMerged => "384Mi",
            Self::MergedTwice => "576Mi",
            _ => "256Mi",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum WriteFault {
    StopBefore,
    StopAfter,
    Fail,
    LoseReply,
    Hang,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MessageFault {
    Drop,
    Duplicate,
    /// Later messages overtake it.
    Delay,
    Fail,
    LoseReply,
    Hang,
}

/// A fault that every workload of a round shares.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Upheaval {
    KillForwarder,
    SecondForwarder,
    /// The forwarder, every handler and all queued messages.
    KillEverything,
    CompactEtcd,
    RestartApiServer,
    GitHostDown,
    GitHostRateLimit,
    Pause,
}

#[derive(Clone, Debug)]
pub struct Workload {
    pub name: String,
    pub story: Story,
    pub breaks_at: u32,
    /// The chance, in percent, that its first write or message of each sort meets a fault.
    pub intensity: u32,
}

#[derive(Clone, Debug)]
pub struct Plan {
    pub seed: u64,
    pub workloads: Vec<Workload>,
    /// Each with the step at which it begins.
    pub upheavals: Vec<(u32, Upheaval)>,
    pub slots: usize,
    pub without: Option<Guard>,
}

impl Plan {
    /// A round with one workload for each of `stories`.
    pub fn new(seed: u64, stories: impl IntoIterator<Item = Story>) -> Self {
        let mut rng = Rng::with_seed(seed);
        let workloads = stories.into_iter().enumerate();
        let workloads = workloads.map(|(index, story)| Workload {
            name: format!("app{index:03}"),
            story,
            breaks_at: rng.u32(0..3),
            intensity: rng.u32(20..=80),
        });
        let workloads: Vec<_> = workloads.collect();
        let chances = [
            (Upheaval::KillForwarder, 80),
            (Upheaval::SecondForwarder, 50),
            (Upheaval::KillEverything, 50),
            (Upheaval::CompactEtcd, 50),
            (Upheaval::RestartApiServer, 25),
            (Upheaval::GitHostDown, 50),
            (Upheaval::GitHostRateLimit, 30),
            (Upheaval::Pause, 60),
        ];
        let upheavals = chances.into_iter().filter_map(|(upheaval, chance)| {
            let step = rng.u32(1..EVENTFUL_STEPS);
            (rng.u32(0..100) < chance).then_some((step, upheaval))
        });
        Self {
            seed,
            upheavals: upheavals.collect(),
            slots: (workloads.len() / 5).clamp(1, 16) + rng.usize(0..3),
            workloads,
            without: None,
        }
    }

    /// The workload that a message, a URL or a body names first.
    pub fn workload_in(&self, text: &str) -> Option<&Workload> {
        text.match_indices("app").find_map(|(at, _)| {
            let digits = text.get(at + 3..at + 6)?;
            self.workloads.get(digits.parse::<usize>().ok()?)
        })
    }

    /// Depends on nothing but its arguments, so that timing cannot change a schedule.
    fn dice(&self, workload: Option<&Workload>, site: &str, pass: u32) -> Option<Rng> {
        let mut hasher = DefaultHasher::new();
        (self.seed, workload.map(|it| &it.name), site, pass).hash(&mut hasher);
        let mut rng = Rng::with_seed(hasher.finish());
        let intensity = workload.map_or(50, |workload| workload.intensity);
        let chance = if pass == 0 { intensity } else { intensity / 3 };
        (pass < FAULTY_PASSES && rng.u32(0..100) < chance).then_some(rng)
    }

    pub fn write_fault(
        &self,
        workload: Option<&Workload>,
        site: &str,
        pass: u32,
    ) -> Option<WriteFault> {
        Some(match self.dice(workload, site, pass)?.u32(0..100) {
            0..33 => WriteFault::StopBefore,
            33..66 => WriteFault::StopAfter,
            66..78 => WriteFault::Fail,
            78..99 => WriteFault::LoseReply,
            _ => WriteFault::Hang,
        })
    }

    pub fn message_fault(
        &self,
        workload: Option<&Workload>,
        site: &str,
        pass: u32,
    ) -> Option<MessageFault> {
        Some(match self.dice(workload, site, pass)?.u32(0..100) {
            0..25 => MessageFault::Drop,
            25..50 => MessageFault::Duplicate,
            50..75 => MessageFault::Delay,
            75..85 => MessageFault::Fail,
            85..97 => MessageFault::LoseReply,
            _ => MessageFault::Hang,
        })
    }
}
