//! The two good ends of a rank's part: finishing together with all others, and leaving before them.

use crate::api::Rank;
use crate::driver::EngineGuard;
use crate::engine::{Awaited, Engine};
use crate::error::{CallSite, Result};

pub(super) fn finish(rank: &Rank, call: CallSite) -> Result<()> {
    let mut engine = complete_own_requests(rank, call)?;
    rank.session.close(engine.close());
    wait_for_others(&mut engine, Engine::is_drained);
    engine.check_nothing_is_left().map_err(|error| error.at(call))?;
    drop(engine);
    wait_for_release(rank, || rank.session.finish())
}

pub(super) fn leave(rank: &Rank, call: CallSite) -> Result<()> {
    let mut engine = complete_own_requests(rank, call)?;
    engine.say_goodbye();
    wait_for_others(&mut engine, Engine::is_goodbye_heard);
    engine.check_running()?;
    engine.leave();
    drop(engine);
    wait_for_release(rank, || rank.session.leave())
}

fn complete_own_requests(rank: &Rank, call: CallSite) -> Result<EngineGuard<'_>> {
    let mut engine = rank.driver.enter(call)?;
    engine.give_up_receives();
    engine.wait(None, || Awaited::Everything, |engine| !engine.has_needed_requests());
    engine.check_running()?;
    engine.requests().unreported.take().map_or(Ok(()), Err)?;
    Ok(engine)
}

fn wait_for_release(rank: &Rank, tell_coordinator: impl FnOnce()) -> Result<()> {
    // Before this rank counts as done, so that the job's status can tell of a failure. The rank ends all the same, so that
    // the others keep their results.
    let traced = rank.end_trace();
    tell_coordinator();
    let mut engine = rank.driver.lock()?;
    wait_for_others(&mut engine, Engine::is_released);
    engine.check_running().and(traced)
}

fn wait_for_others(engine: &mut EngineGuard<'_>, is_done: fn(&Engine) -> bool) {
    engine.wait(None, || Awaited::Others, |engine| is_done(engine) || engine.check_running().is_err());
}
