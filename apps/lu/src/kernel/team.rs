//! The threads of one rank, for the length of one operation.

use std::sync::{Mutex, PoisonError};
use std::thread;

/// Starting and joining a thread takes some tens of microseconds. This many operations take several times as long on
/// the fastest cores.
const LEAST_FLOPS: usize = 20_000_000;
/// With this many pieces for each thread, one that starts late or is interrupted delays the others little.
const PIECES: usize = 8;

/// Other work for the calling thread, before it joins the rest of the team.
pub(crate) type Aside<'a> = Option<&'a mut dyn FnMut()>;

/// A workspace for each thread, the caller's first.
pub(super) struct Team<'a, W>(&'a mut [W]);

impl<'a, W: Send> Team<'a, W> {
    /// As many threads as have a workspace and are worth starting for so many operations.
    pub fn new(workspaces: &'a mut [W], flops: usize) -> Self {
        let threads = (flops / LEAST_FLOPS).clamp(1, workspaces.len());
        Self(&mut workspaces[..threads])
    }

    /// The longest piece of `len` rows or columns that keeps all threads busy.
    pub fn piece_of(&self, len: usize) -> usize {
        if self.0.len() == 1 { usize::MAX } else { len.div_ceil(PIECES * self.0.len()) }
    }

    /// Does `work` for every job. Each thread takes the next one when it is free.
    pub fn share<J>(
        &mut self,
        jobs: impl Iterator<Item = J> + Send,
        aside: Aside,
        work: impl Fn(&mut W, J) + Sync,
    ) {
        let jobs = Mutex::new(jobs);
        let next = || jobs.lock().unwrap_or_else(PoisonError::into_inner).next();
        self.run(aside, &|workspace| std::iter::from_fn(next).for_each(|job| work(workspace, job)));
    }

    fn run(&mut self, aside: Aside, work: &(dyn Fn(&mut W) + Sync)) {
        let (own, others) = self.0.split_at_mut(1);
        thread::scope(|scope| {
            for workspace in others {
                // If the system refuses a thread, the others do its jobs.
                let _ = thread::Builder::new().spawn_scoped(scope, || work(workspace));
            }
            aside.into_iter().for_each(|aside| aside());
            work(&mut own[0]);
        });
    }
}
