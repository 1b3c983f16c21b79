//! Runs all ranks' plans on symbolic values. A send and its receive happen together, once both are ready.

use rustc_hash::{FxHashMap, FxHashSet};

use super::flaw::{Flaw, FlawKind};
use super::value::{BitSet, Cell, Value, cells, footprint};
use crate::operation::{Call, Operation};
use crate::plan::{Action, Buffer, Plan, Slot};

/// A rank and an index into its steps.
type StepId = (usize, usize);

struct SymbolicRank {
    memory: FxHashMap<Cell, Value>,
    written: FxHashSet<Cell>,
    waits: Vec<u32>,
    done: Vec<bool>,
    /// For each step, the ranks that must have entered before it can complete, even if no send waits.
    heard: Vec<BitSet>,
}

pub(super) struct Machine<'a> {
    plans: &'a [Plan],
    ranks: Vec<SymbolicRank>,
    partners: FxHashMap<StepId, StepId>,
    ready: Vec<StepId>,
    /// The data of each rank's multicasts.
    multicasts: FxHashMap<(usize, u32), Vec<Value>>,
}

impl<'a> Machine<'a> {
    pub fn new(plans: &'a [Plan], call: &Call, in_place: impl Fn(usize) -> bool) -> Result<Self, Flaw> {
        let load = |rank| SymbolicRank::new(plans, call, rank, in_place(rank));
        let ranks = (0..plans.len()).map(load).collect::<Result<_, _>>()?;
        let ready =
            step_ids(plans).filter(|&(rank, index)| plans[rank].steps()[index].waits_for == 0).collect();
        Ok(Self { plans, ranks, partners: pair_messages(plans)?, ready, multicasts: FxHashMap::default() })
    }

    pub fn run(&mut self) -> Result<(), Flaw> {
        while let Some(step @ (rank, index)) = self.ready.pop() {
            let partner = self.partners.get(&step).copied();
            let partner_waits = partner.is_some_and(|(peer, index)| self.ranks[peer].waits[index] > 0);
            if self.ranks[rank].done[index] || partner_waits {
                continue;
            }
            match (partner, self.action(step)) {
                (Some(receive), Action::Send { .. }) => self.transfer(step, receive)?,
                (Some(send), _) => self.transfer(send, step)?,
                (None, _) => self.execute(step, Vec::new())?,
            }
        }
        match step_ids(self.plans).find(|&(rank, index)| !self.ranks[rank].done[index]) {
            Some(step) => Err(Flaw::new(step.0, FlawKind::Deadlock, format!("{:?}", self.action(step)))),
            None => Ok(()),
        }
    }

    pub fn value(&self, rank: usize, cell: Cell) -> Option<&Value> {
        self.ranks[rank].memory.get(&cell)
    }

    pub fn wrote(&self, rank: usize, cell: Cell) -> bool {
        self.ranks[rank].written.contains(&cell)
    }

    /// How many ranks must have entered before this one can finish.
    pub fn heard_from(&self, rank: usize) -> usize {
        let mut all = BitSet::only(rank, self.plans.len());
        self.ranks[rank].heard.iter().for_each(|heard| all.add_all(heard));
        all.len()
    }

    fn action(&self, (rank, index): StepId) -> &'a Action {
        &self.plans[rank].steps()[index].action
    }

    fn transfer(&mut self, send: StepId, receive: StepId) -> Result<(), Flaw> {
        let message = self.read(send.0, &footprint(self.action(send)).0)?;
        if let Action::Send { multicast: Some(number), .. } = *self.action(send)
            && *self.multicasts.entry((send.0, number)).or_insert_with(|| message.clone()) != message
        {
            return Err(Flaw::new(
                send.0,
                FlawKind::WrongResult,
                format!("multicast {number} has different data"),
            ));
        }
        let heard = self.ranks[send.0].heard[send.1].clone();
        self.ranks[receive.0].heard[receive.1].add_all(&heard);
        self.execute(send, Vec::new())?;
        self.execute(receive, message)
    }

    fn execute(&mut self, step @ (rank, index): StepId, message: Vec<Value>) -> Result<(), Flaw> {
        let action = self.action(step);
        let read = |slot: Slot| self.read(rank, &cells([slot]));
        let values = match *action {
            Action::Send { .. } | Action::Receive { .. } => Some(message),
            Action::ReceiveReduce { local, local_first: true, .. } => reduce(&read(local)?, &message),
            Action::ReceiveReduce { local, local_first: false, .. } => reduce(&message, &read(local)?),
            Action::Copy { from, .. } => Some(read(from)?),
            Action::Reduce { left, right, .. } => reduce(&read(left)?, &read(right)?),
        };
        let targets = footprint(action).1;
        let fits = |values: &Vec<Value>| {
            values.iter().map(|value| value.part).eq(targets.iter().map(|cell| cell.part))
        };
        let values = values
            .filter(fits)
            .ok_or_else(|| Flaw::new(rank, FlawKind::SizeMismatch, format!("{action:?}")))?;

        let state = &mut self.ranks[rank];
        state.written.extend(&targets);
        state.memory.extend(targets.into_iter().zip(values));
        state.done[index] = true;
        let heard = state.heard[index].clone();
        for later in self.plans[rank].steps()[index].unblocks.iter().map(|&later| later as usize) {
            state.heard[later].add_all(&heard);
            state.waits[later] -= 1;
            if state.waits[later] == 0 {
                self.ready.push((rank, later));
            }
        }
        Ok(())
    }

    fn read(&self, rank: usize, cells: &[Cell]) -> Result<Vec<Value>, Flaw> {
        let unwritten =
            |cell| Flaw::new(rank, FlawKind::BadAccess, format!("{cell} is read before it is written"));
        cells.iter().map(|&cell| self.value(rank, cell).cloned().ok_or_else(|| unwritten(cell))).collect()
    }
}

impl SymbolicRank {
    /// Fills the input, and checks that every write is inside a buffer that may be written.
    fn new(plans: &[Plan], call: &Call, rank: usize, in_place: bool) -> Result<Self, Flaw> {
        let plan = &plans[rank];
        let size = |buffer| match buffer {
            Buffer::Scratch => plan.scratch_blocks(),
            _ => blocks(call, plans.len(), rank, buffer),
        };
        for cell in plan.steps().iter().flat_map(|step| footprint(&step.action).1) {
            if cell.buffer == Buffer::Input || cell.block >= size(cell.buffer) || cell.part >= plan.parts() {
                return Err(Flaw::new(rank, FlawKind::BadAccess, format!("{cell} may not be written")));
            }
        }

        let starts_in_output = match call.operation {
            Operation::Broadcast => rank == call.root,
            operation => in_place && operation.works_in_place() && size(Buffer::Output) > 0,
        };
        let buffer = if starts_in_output { Buffer::Output } else { Buffer::Input };
        let input: Vec<Slot> = (0..size(buffer))
            .map(|block| Slot { buffer, block, first_part: 0, parts: plan.parts() })
            .collect();
        Ok(Self {
            memory: cells(input).into_iter().map(|cell| (cell, Value::input(rank, cell))).collect(),
            written: FxHashSet::default(),
            waits: plan.steps().iter().map(|step| step.waits_for).collect(),
            done: vec![false; plan.steps().len()],
            heard: vec![BitSet::only(rank, plans.len()); plan.steps().len()],
        })
    }
}

fn reduce(left: &[Value], right: &[Value]) -> Option<Vec<Value>> {
    if left.len() != right.len() {
        return None;
    }
    left.iter().zip(right).map(|(left, right)| Value::reduce(left, right)).collect()
}

fn step_ids(plans: &[Plan]) -> impl Iterator<Item = StepId> {
    plans.iter().enumerate().flat_map(|(rank, plan)| (0..plan.steps().len()).map(move |index| (rank, index)))
}

/// How many blocks a rank's input or output has.
pub(super) fn blocks(call: &Call, ranks: usize, rank: usize, buffer: Buffer) -> u32 {
    let (operation, is_output) = (call.operation, buffer == Buffer::Output);
    let exists = match operation {
        Operation::Barrier => false,
        Operation::Broadcast => is_output,
        Operation::Reduce | Operation::Gather => !is_output || rank == call.root,
        Operation::Scatter => is_output || rank == call.root,
        _ => true,
    };
    let per_rank = if is_output { operation.has_output_per_rank() } else { operation.has_input_per_rank() };
    u32::from(exists) * if per_rank { ranks as u32 } else { 1 }
}

/// Maps every send to its receive, and every receive to its send.
fn pair_messages(plans: &[Plan]) -> Result<FxHashMap<StepId, StepId>, Flaw> {
    let mut ends: FxHashMap<(usize, usize, u32), [Vec<StepId>; 2]> = FxHashMap::default();
    for step @ (rank, index) in step_ids(plans) {
        match plans[rank].steps()[index].action {
            Action::Send { to, message, .. } => {
                ends.entry((rank, to as usize, message)).or_default()[0].push(step)
            }
            Action::Receive { from, message, .. } | Action::ReceiveReduce { from, message, .. } => {
                ends.entry((from as usize, rank, message)).or_default()[1].push(step);
            }
            Action::Copy { .. } | Action::Reduce { .. } => {}
        }
    }
    let mut partners = FxHashMap::default();
    for ((from, to, message), [sends, receives]) in ends {
        let (&[send], &[receive], true) = (&sends[..], &receives[..], from != to) else {
            let (sends, receives) = (sends.len(), receives.len());
            let detail = format!("message {message} to rank {to} has {sends} sends and {receives} receives");
            return Err(Flaw::new(from, FlawKind::Unpaired, detail));
        };
        partners.extend([(send, receive), (receive, send)]);
    }
    Ok(partners)
}
