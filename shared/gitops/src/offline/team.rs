//! Shares a repository's renders among the machine's cores.

use std::{
    sync::atomic::{AtomicUsize, Ordering},
    thread,
};

use tokio::runtime::Handle;

use crate::{
    Checkout, Options,
    error::Result,
    render::{Head, Session},
};

pub(super) fn cores() -> usize {
    thread::available_parallelism().map_or(1, usize::from)
}

/// Runs `work` for each member at once, and gives the results in the members' order.
pub(super) fn at_once<M: Send, T: Send>(
    members: impl IntoIterator<Item = M>,
    work: impl Fn(M) -> T + Sync,
) -> Vec<T> {
    thread::scope(|scope| {
        let work = &work;
        let threads: Vec<_> = members
            .into_iter()
            .map(|member| scope.spawn(move || work(member)))
            .collect();
        let ended = threads.into_iter().map(thread::ScopedJoinHandle::join);
        ended
            .map(|result| result.unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
            .collect()
    })
}

/// Gives each head fresh sessions, one for each core that no other head needs. `work` also hears
/// how many heads have been begun. The results are in the heads' order.
pub(super) fn for_each_head<T: Send>(
    checkout: &Checkout,
    options: &Options,
    heads: &[Head],
    work: impl Fn(&mut [Session], &Head, &AtomicUsize) -> Vec<T> + Sync,
) -> Result<Vec<T>> {
    let (begun, runtime) = (AtomicUsize::new(0), Handle::current());
    let teams = cores().min(heads.len());
    let done = at_once(0..teams, |_| -> Result<_> {
        let mut done = Vec::new();
        loop {
            let position = begun.fetch_add(1, Ordering::Relaxed);
            let Some(head) = heads.get(position) else {
                return Ok(done);
            };
            let team =
                (0..cores() / teams).map(|_| Session::new(checkout, options, runtime.clone()));
            done.push((
                position,
                work(&mut team.collect::<Result<Vec<_>>>()?, head, &begun),
            ));
        }
    });
    let mut done: Vec<_> = done
        .into_iter()
        .collect::<Result<Vec<_>>>()?
        .into_iter()
        .flatten()
        .collect();
    done.sort_by_key(|(position, _)| *position);
    Ok(done.into_iter().flat_map(|(_, results)| results).collect())
}
