//! Shares the engine among threads, and sees to it that one of them drives it.
//!
//! A thread that calls tierlink takes the engine's lock and drives the engine itself until its call is done:
//! handing the work to another thread would cost more than a message. While no call is in progress, a
//! progress thread takes over.
//!
//! The program's wakers and destructors may panic or call tierlink, so they run with the lock released. A panic in
//! one of them, or any panic that unwinds through a hold on the lock, stops the engine: it lets go of every buffer,
//! and all calls fail.

mod back_off;
mod followers;
mod fork;
mod guard;
mod progress_thread;
mod state;
mod threads;
mod wait;

pub(crate) use self::fork::Process;
pub(crate) use self::guard::EngineGuard;
pub(crate) use self::state::Driver;
pub(crate) use self::threads::{ProgramThreads, THREAD_PREFIX};
