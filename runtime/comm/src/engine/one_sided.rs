//! Where the calls on a window enter the engine. A window is named by its context, and a target by its world rank.

use super::progress::Engine;
use super::request::RequestId;
use super::window::{Access, Completion, Exposure, Links, LockMode, Windows};
use crate::error::{CallSite, Result};
use crate::memory::SpanMut;

impl Engine {
    /// Whether other ranks may need this one's engine at any time.
    #[inline(always)]
    pub fn has_windows(&self) -> bool {
        self.core.windows.any_open()
    }

    pub fn open_window(&mut self, window: u64, exposure: Exposure) -> Result<()> {
        self.core.faults.check_context(window)?;
        self.core.faults.check_members(Some(&exposure.group))?;
        self.core.windows.open(window, exposure);
        Ok(())
    }

    /// Afterwards the engine has no view of the window's memory, nor of the buffers of its accesses.
    pub fn close_window(&mut self, window: u64) {
        self.on_windows(|windows, links| windows.close(links, window));
    }

    pub fn check_window(&mut self, window: u64) -> Result<()> {
        self.core.windows.usable(window).map(drop)
    }

    pub fn attach_memory(&mut self, window: u64, region: SpanMut<'static>) -> Result<()> {
        self.core.windows.attach(window, region)
    }

    pub fn detach_memory(&mut self, window: u64, start: usize) -> bool {
        self.on_windows(|windows, links| windows.detach(links, window, start))
    }

    /// Adds an access, or returns false if there is no room for it. The engine uses its buffers until a flush has finished
    /// or the window has failed.
    #[inline(always)]
    pub fn access(&mut self, window: u64, target: usize, access: &Access<'_>) -> Result<bool> {
        // The progress thread would else take over, and send each access of a batch by itself.
        self.has_run = true;
        self.on_windows(|windows, links| windows.access(links, window, target, access))
    }

    pub fn start_flush(
        &mut self,
        call: CallSite,
        window: u64,
        target: Option<usize>,
        completion: Completion,
    ) -> Result<Option<RequestId>> {
        self.read_any_mail();
        self.on_windows(|windows, links| windows.start_flush(links, call, window, target, completion))
    }

    /// The outcome's tag is 1 if the lock was taken, as it always is if the origin `waits`.
    pub fn start_lock(
        &mut self,
        call: CallSite,
        (window, target): (u64, usize),
        mode: LockMode,
        waits: bool,
    ) -> Result<RequestId> {
        self.on_windows(|windows, links| windows.start_lock(links, call, (window, target), mode, waits))
    }

    /// Releases a lock once the earlier accesses to its target are done.
    pub fn start_unlock(
        &mut self,
        call: CallSite,
        (window, target): (u64, usize),
        mode: LockMode,
    ) -> Result<Option<RequestId>> {
        self.on_windows(|windows, links| {
            windows.unlock(links, window, target, mode)?;
            windows.start_flush(links, call, window, Some(target), Completion::Remote)
        })
    }

    /// This rank has released the target's lock in shared memory, and others wait for it.
    pub fn tell_released(&mut self, window: u64, target: usize) -> Result<()> {
        self.on_windows(|windows, links| windows.tell_released(links, window, target))
    }

    #[inline(always)]
    fn on_windows<R>(&mut self, act: impl FnOnce(&mut Windows, &mut Links<'_>) -> R) -> R {
        let (windows, mut links) = self.core.windows_and_links();
        let result = act(windows, &mut links);
        self.core.handle_any_events();
        result
    }
}
