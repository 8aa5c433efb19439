//! The gate that every outside write passes, and the invocations that it can stop.

use std::{
    collections::HashMap,
    future::pending,
    sync::{Arc, Mutex, Weak},
    time::{Duration, Instant},
};

use stanch_api::Function;
use tokio::sync::Notify;

use crate::{
    Plan, Tally, Violation, lock,
    plan::{MessageFault, Workload, WriteFault},
};

/// Longer than every client's timeout.
const HANG: Duration = Duration::from_secs(25);

/// After five failed attempts an investigation is handed to a person, which would cut its story short.
const INVESTIGATION_FAULTS: u32 = 3;

/// One handling of one message.
pub struct Invocation {
    pub function: Function,
    pub subject: String,
    pub stop: Notify,
    /// When it began its latest call to the API server.
    pub last_call: Mutex<Instant>,
}

pub struct Injector {
    pub plan: Plan,
    pub tally: Mutex<Tally>,
    /// When the API server confirmed the pause that is in force.
    pub paused_since: Mutex<Option<Instant>>,
    /// The first violation that was seen at a seam.
    pub violation: Mutex<Option<Violation>>,
    /// Each fault as it came, with the name of its workload.
    pub history: Mutex<Vec<(String, String)>>,
    passes: Mutex<HashMap<(String, String), u32>>,
    running: Mutex<Vec<Weak<Invocation>>>,
    last_write: Mutex<Instant>,
}

fn name_of(workload: Option<&Workload>) -> String {
    workload.map(|it| it.name.clone()).unwrap_or_default()
}

impl Injector {
    pub fn new(plan: Plan) -> Arc<Self> {
        Arc::new(Self {
            plan,
            tally: Mutex::default(),
            paused_since: Mutex::default(),
            violation: Mutex::default(),
            history: Mutex::default(),
            passes: Mutex::default(),
            running: Mutex::default(),
            last_write: Mutex::new(Instant::now()),
        })
    }

    /// It counts as running until it is dropped.
    pub fn begin(&self, function: Function, subject: String) -> Arc<Invocation> {
        let invocation = Arc::new(Invocation {
            function,
            subject,
            stop: Notify::new(),
            last_call: Mutex::new(Instant::now()),
        });
        lock(&self.tally).invocations += 1;
        lock(&self.running).push(Arc::downgrade(&invocation));
        invocation
    }

    pub fn running(&self) -> Vec<Arc<Invocation>> {
        let mut running = lock(&self.running);
        running.retain(|invocation| invocation.strong_count() > 0);
        running.iter().filter_map(Weak::upgrade).collect()
    }

    /// The function's invocation for that workload, or else one for no workload in particular.
    pub fn caller(
        &self,
        function: Function,
        workload: Option<&Workload>,
    ) -> Option<Arc<Invocation>> {
        let mut running = self.running();
        running.retain(|invocation| invocation.function == function);
        let find = |name: String| {
            let is_it = |it: &&Arc<Invocation>| name_of(self.plan.workload_in(&it.subject)) == name;
            running.iter().find(is_it).cloned()
        };
        find(name_of(workload)).or_else(|| find(String::new()))
    }

    /// Whether nothing is running, and nothing was written so lately that its message is on its way.
    pub fn is_idle(&self) -> bool {
        self.running().is_empty() && lock(&self.last_write).elapsed() > Duration::from_millis(100)
    }

    pub fn report(&self, violation: Violation) {
        lock(&self.violation).get_or_insert(violation);
    }

    fn next_pass(&self, workload: Option<&Workload>, site: &str) -> u32 {
        let mut passes = lock(&self.passes);
        let pass = passes.entry((name_of(workload), site.into())).or_default();
        *pass += 1;
        *pass - 1
    }

    fn record(
        &self,
        workload: Option<&Workload>,
        seam: &str,
        site: &str,
        fault: impl std::fmt::Debug,
    ) {
        lock(&self.history).push((name_of(workload), format!("{fault:?} at {site}")));
        lock(&self.tally).count_fault(seam, fault);
    }

    pub fn message_fault(&self, to: Function, subject: &str) -> Option<MessageFault> {
        let (workload, site) = (self.plan.workload_in(subject), format!("message to {to}"));
        let pass = self.next_pass(workload, &site);
        let fault = self.plan.message_fault(workload, &site, pass)?;
        self.record(workload, "queue", &site, fault);
        Some(fault)
    }

    /// Lets a write happen as the schedule says. `None` is a failure, to be shown to the caller.
    pub async fn pass<T>(&self, write: Write<'_>, work: impl Future<Output = T>) -> Option<T> {
        let Write {
            caller,
            workload,
            seam,
            what,
        } = write;
        let Some(caller) = caller else {
            // Its caller was killed while the request was on its way.
            return Some(work.await);
        };
        let site = format!("{}: {seam} {what}", caller.function);
        let pass = self.next_pass(workload, &site);
        let fault = self.plan.write_fault(workload, &site, pass).filter(|_| {
            caller.function != Function::Investigate
                || workload.is_none()
                || self.next_pass(workload, "investigation") < INVESTIGATION_FAULTS
        });
        lock(&self.tally).count_write(&site, fault);
        if let Some(fault) = fault {
            self.record(workload, seam, &site, fault);
        }
        let reply = match fault {
            None | Some(WriteFault::StopAfter | WriteFault::LoseReply) => Some(work.await),
            Some(WriteFault::StopBefore | WriteFault::Fail | WriteFault::Hang) => None,
        };
        *lock(&self.last_write) = Instant::now();
        if let Some(WriteFault::StopBefore | WriteFault::StopAfter) = fault {
            caller.stop.notify_one();
            drop(caller);
            return pending().await;
        }
        drop(caller);
        if fault == Some(WriteFault::Hang) {
            tokio::time::sleep(HANG).await;
        }
        reply.filter(|_| fault.is_none())
    }
}

pub struct Write<'a> {
    pub caller: Option<Arc<Invocation>>,
    pub workload: Option<&'a Workload>,
    pub seam: &'static str,
    pub what: String,
}
