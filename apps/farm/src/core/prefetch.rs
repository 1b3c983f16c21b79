//! When a worker asks for tasks, and for how many.
//!
//! It counts its backlog in seconds, so a slow or slowed worker takes fewer tasks. In mid-run it keeps the
//! reserve that the root allows, which rides out a congested link. Towards the end that shrinks to nothing,
//! and it asks just in time for the answer to arrive, so that all workers finish together.

/// The most tasks in one request.
const MAX_REQUEST: f64 = 65_536.0;

pub(super) struct Prefetch {
    /// How long before its queue is empty to ask, at least. `None`: only once idle.
    lead: Option<f64>,
    /// Seconds of work that the root allows it to queue.
    reserve: f64,
    /// The quickest answer yet, which corrects a topology that understates the latency.
    quickest_answer: Option<f64>,
    /// A moving average.
    task_seconds: Option<f64>,
    /// When the running task began.
    began: f64,
    state: State,
}

enum State {
    Free,
    AskedAt(f64),
    /// There are no more tasks.
    Refused,
}

impl Prefetch {
    pub(super) fn new(lead: Option<f64>, now: f64) -> Self {
        Self { lead, reserve: 0.0, quickest_answer: None, task_seconds: None, began: now, state: State::Free }
    }

    pub(super) fn finished(&mut self, seconds: f64, now: f64) {
        self.task_seconds = Some(self.task_seconds.map_or(seconds, |mean| 0.5 * (mean + seconds)).max(1e-7));
        self.began = now;
    }

    /// `granted` tasks have joined `queued` earlier ones.
    pub(super) fn answered(&mut self, granted: usize, queued: usize, reserve: f64, now: f64) {
        if let State::AskedAt(asked) = self.state {
            self.quickest_answer = Some(self.quickest_answer.unwrap_or(f64::INFINITY).min(now - asked));
        }
        if queued == 0 {
            self.began = now;
        }
        self.reserve = reserve;
        self.state = if granted == 0 { State::Refused } else { State::Free };
    }

    /// When to ask, unless a task finishes first.
    pub(super) fn due(&self, queued: usize) -> Option<f64> {
        if !matches!(self.state, State::Free) {
            return None;
        }
        if queued == 0 {
            return Some(self.began);
        }
        let (task, low) = (self.task_seconds?, self.lead()?.max(self.reserve / 2.0));
        let waiting = (queued - 1) as f64 * task;
        (waiting <= low).then_some(self.began + task + waiting - low)
    }

    /// The number of tasks to ask for, if it is time.
    pub(super) fn ask(&mut self, queued: usize, now: f64) -> Option<usize> {
        self.due(queued).filter(|&due| due <= now)?;
        self.state = State::AskedAt(now);
        let Some((task, lead)) = self.task_seconds.zip(self.lead()) else { return Some(1) };
        let backlog = (queued as f64 * task - (now - self.began).min(task)).max(0.0);
        Some(((lead.max(self.reserve) - backlog) / task).ceil().clamp(1.0, MAX_REQUEST) as usize)
    }

    fn lead(&self) -> Option<f64> {
        self.lead.map(|lead| lead.max(2.0 * self.quickest_answer.unwrap_or(0.0)))
    }
}
