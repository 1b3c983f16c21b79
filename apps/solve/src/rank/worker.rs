//! A rank's part in solving: load or restore, factor, and carry out orders between panels.

use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::Duration;

use tierlink::{Comm, ErrorKind};
use tierlink_lu::{Error, Factorization, Result, Solution, Speedometer, System};
use tierlink_matrix::{FileIdentity, OpenOptions, Shape};

use super::checkpoint::Stores;
use super::store::Store;
use super::{print, read_line, store_server};
use crate::protocol::{Assignment, Matrix, Order, Phase, SolveResult, sensor};

/// Long enough to span two periods of a scheduler's quota.
const MEASURING_TIME: Duration = Duration::from_millis(250);
const TIME_TO_BE_STOPPED: Duration = Duration::from_secs(30);

pub(super) fn take_part(world: &Comm, assignment: Assignment) -> tierlink::Result<()> {
    let store = Store::new(&assignment.store, world);
    let computes = (world.rank() as u64) < assignment.plan.layout().grid().area();
    let Some(comm) = world.subset(computes)? else { return store_server::serve(world, &store, false) };

    let stores = Stores::new(world, &comm, &store, &assignment.buddies);
    let worker = Worker { comm: &comm, stores, orders: listen(&comm) };
    let result: SolveResult = match worker.solve(assignment) {
        Err(Error::Comm(error)) => return Err(error),
        ended => ended.transpose(),
    };
    worker.begin(Phase::Launch);
    worker.stores.close();
    if comm.rank() == 0 { print(result) } else { Ok(()) }
}

/// After a loss the solver stops the job. A rank that failed before then would count as lost too.
pub(super) fn unless_lost<T>(result: tierlink::Result<T>) -> tierlink::Result<T> {
    if result.as_ref().is_err_and(|error| error.kind() == ErrorKind::RankLost) {
        thread::sleep(TIME_TO_BE_STOPPED);
    }
    result
}

/// The solver's orders on rank 0, and none on the others.
fn listen(comm: &Comm) -> Receiver<Order> {
    let (sender, orders) = mpsc::channel();
    if comm.rank() == 0 {
        thread::spawn(move || while read_line().is_ok_and(|order| sender.send(order).is_ok()) {});
    }
    orders
}

struct Worker<'a> {
    comm: &'a Comm,
    stores: Stores<'a>,
    orders: Receiver<Order>,
}

impl Worker<'_> {
    /// `None` if told to leave.
    fn solve(&self, assignment: Assignment) -> Result<Option<Solution>> {
        self.begin(Phase::Data);
        let mut system =
            self.open(assignment.matrix, assignment.known_files)?.always_refine(assignment.always_refine);
        if let Some(vectors) = assignment.right_hand_sides {
            system = system.with_vectors(vectors)?;
        }
        let mut restored = None;
        for checkpoint in assignment.resume {
            restored = self.stores.restore(checkpoint, &assignment.plan, &assignment.slowed)?;
            self.report(
                if restored.is_some() { sensor::RESUMED } else { sensor::DAMAGED },
                checkpoint.into(),
            );
            if restored.is_some() {
                break;
            }
        }
        let mut state = restored.map_or_else(|| system.load(&assignment.plan), Ok)?;
        let comm = self.comm.clone();
        state.observe_pace(move |gflops| comm.report_progress(sensor::PACE, gflops));
        self.comm.barrier()?;
        assignment.calibration.map(|time| self.measure(time)).transpose()?;
        self.report(sensor::COLUMNS, state.progress().columns_done as f64);

        loop {
            self.begin(Phase::Solve);
            let mut order = None;
            let progress = state.advance_until(|_| {
                order = order.take().or_else(|| self.orders.try_recv().ok());
                order.is_some()
            })?;
            if progress.is_complete() {
                break;
            }
            self.report(sensor::COLUMNS, progress.columns_done as f64);
            if !self.execute_orders(&state, order)? {
                return Ok(None);
            }
        }
        let factors = state.finish()?;
        self.begin(Phase::Check);
        system.solve_with(&factors).map(Some)
    }

    fn open(&self, matrix: Matrix, known_files: Vec<FileIdentity>) -> Result<System> {
        match matrix {
            Matrix::Random { size, seed } => System::random(self.comm, size, seed),
            Matrix::File { path, values, shape } => {
                let options = OpenOptions::new().values(values.map(Into::into)).known_files(known_files);
                System::from_file(
                    options.shape(shape.map(|(rows, cols)| Shape::new(rows, cols))).open(self.comm, path)?,
                )
            }
        }
    }

    /// Carries out orders until one ends the pause, and returns whether to go on.
    fn execute_orders(&self, state: &Factorization, mut first: Option<Order>) -> Result<bool> {
        loop {
            let next = || first.take().or_else(|| self.orders.recv().ok()).unwrap_or(Order::Leave);
            match self.comm.broadcast_object(0, (self.comm.rank() == 0).then(next).as_ref())? {
                Order::Save { number, previous, copy } => {
                    self.begin(Phase::Checkpoint);
                    self.report(sensor::SAVED, self.stores.save(state, number, previous, copy)?.into());
                }
                Order::Measure => self.measure(MEASURING_TIME)?,
                Order::GoOn => return Ok(true),
                Order::Leave => return Ok(false),
            }
        }
    }

    fn measure(&self, time: Duration) -> Result<()> {
        self.begin(Phase::Selection);
        let mut meter = Speedometer::new();
        self.comm.barrier()?;
        let reading = meter.measure(time);
        self.comm.report_progress(sensor::GFLOPS, reading.speed.product() * reading.availability);
        Ok(())
    }

    fn begin(&self, phase: Phase) {
        self.report(sensor::PHASE, (phase as u8).into());
    }

    fn report(&self, sensor: &str, value: f64) {
        if self.comm.rank() == 0 {
            self.comm.report_progress(sensor, value);
        }
    }
}
