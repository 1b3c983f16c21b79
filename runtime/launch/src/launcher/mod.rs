//! A job from start to end: make every node ready, and only then start and supervise the ranks.

mod agents;
mod earlier;
mod inputs;
mod interruptions;
mod listener;
mod prepare;
mod records;
mod remote_folders;
mod returns;
mod shipment;
mod supervisor;
mod suspension;

use std::sync::Arc;
use std::time::Instant;

use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

use self::agents::Agents;
use self::inputs::Inputs;
pub(crate) use self::interruptions::Interruption;
use self::interruptions::Interruptions;
use self::prepare::Preparation;
use self::records::Records;
use self::returns::Returns;
use self::supervisor::Supervisor;
use crate::console::{Console, FeedbackSender};
use crate::{Event, Job, Outcome, Result, os};

pub(crate) async fn launch(
    job: Job,
    stop_requests: UnboundedReceiver<Interruption>,
    report: &dyn Fn(Event),
) -> Result<Outcome> {
    let started = Instant::now();
    os::raise_open_files();
    let mut interruptions = Interruptions::new(&job, stop_requests)?;
    let (sender, feedback) = unbounded_channel();
    let send_feedback: FeedbackSender = Arc::new(move |feedback| drop(sender.send(feedback)));

    let preparation = Preparation::check(job)?;
    let job = Arc::clone(&preparation.job);
    let console = Console::open(&job.output, job.tag_output, &send_feedback)?;
    let placement = Arc::clone(&preparation.placement);
    let agents = Agents::new(Arc::clone(&preparation.connector));
    let nodes = tokio::select! {
        nodes = preparation.ready_all_nodes(&console) => nodes?,
        Interruption { status, message, .. } = interruptions.next() => {
            let elapsed = started.elapsed();
            let message = Some(format!("{message} before the ranks had started"));
            return Ok(Outcome { status, message, startup: elapsed, elapsed, ..Outcome::default() });
        }
    };
    let inputs = Inputs::of(&job);
    let records = Records::begin(&job, &inputs)?;
    let returns = Returns::new(&job, inputs)?;
    let startup = started.elapsed();

    report(Event::Started);
    let supervisor =
        Supervisor::start(&job, placement, (agents, nodes), console, returns, send_feedback, report).await?;
    let outcome = supervisor.run(records, feedback, interruptions).await;
    Ok(Outcome { startup, elapsed: started.elapsed(), ..outcome })
}
