//! One engine and the program above it. Each call goes to the engine and to the model, and their answers are compared.

use std::sync::Arc;

use tierlink_control::Notice;

use super::buffer::Buffer;
use super::model::{Message, Model, Ticket, Verdict};
use super::network::{Network, News};
use super::scenario::{Action, Element, Receiving, Scenario, Sending};
use crate::engine::task::{MatchedReceive, MessageId, Outcome, Receive, Send, Sink};
use crate::engine::{Engine, Mail, Mailbox, RequestId};
use crate::error::{CallSite, Error, ErrorKind, Result};
use crate::group::Identity;
use crate::link::Poller;
use crate::memory::{Block, Payload, allocate};

pub(super) struct Rank<'s> {
    scenario: &'s Scenario,
    rank: usize,
    pub engine: Engine,
    mailbox: Arc<Mailbox>,
    connected: Vec<usize>,
    /// A context is opened at its first use, so messages may come before that.
    opened: Vec<usize>,
    pub dropped: Vec<usize>,
    pub has_crashed: bool,
    unfinished: Vec<Started>,
    pub set_aside: Vec<(MessageId, Ticket, Receiving)>,
    /// The buffers of requests that have ended.
    retired: Vec<Buffer>,
}

struct Started {
    id: RequestId,
    ticket: Ticket,
    context: usize,
    purpose: Purpose,
    buffers: Vec<Buffer>,
    /// The program has given up the result.
    is_given_up: bool,
}

#[derive(Clone, Copy)]
enum Purpose {
    Send,
    Receive(Receiving),
    Collective(usize),
}

impl<'s> Rank<'s> {
    pub fn new(scenario: &'s Scenario, rank: usize, network: &Network, poller: &Arc<Poller>) -> Self {
        let mailbox = Arc::new(Mailbox::new(poller.clone()));
        let ranks_on_node = scenario.placement.ranks_on(scenario.placement.nodes()[rank]).len();
        let numa_nodes = (0..ranks_on_node as u32).map(|place| place / 2).collect();
        let identity = Identity { numa_nodes, ..Identity::new(rank, scenario.placement.clone()) };
        Self {
            scenario,
            rank,
            engine: Engine::new(
                identity,
                &scenario.settings,
                network.host(rank),
                poller.clone(),
                mailbox.clone(),
            ),
            mailbox,
            connected: Vec::new(),
            opened: Vec::new(),
            dropped: Vec::new(),
            has_crashed: false,
            unfinished: Vec::new(),
            set_aside: Vec::new(),
            retired: Vec::new(),
        }
    }

    pub fn act(&mut self, action: Action, model: &mut Model<'_>, network: &Network) {
        match action {
            Action::Send(sending) => self.send(sending, model),
            Action::Receive(receiving) => self.receive(receiving, model, network),
            Action::Probe(receiving) => self.probe(receiving, model),
            Action::MatchedProbe(receiving) => self.matched_probe(receiving, model),
            Action::MatchedReceive => self.matched_receive(model),
            Action::Collective(call) => self.collective(call, model),
            Action::Cancel(choice) => {
                if let Some(index) = self.choose_request(choice) {
                    let Started { id, ticket, .. } = self.unfinished[index];
                    model.cancel(ticket, self.engine.cancel(id));
                }
            }
            Action::Abandon(choice) => {
                if let Some(index) = self.choose_request(choice) {
                    self.abandon(index, model, network);
                }
            }
            Action::Detach(choice) => {
                if let Some(index) = self.choose_request(choice) {
                    self.detach(index, model);
                }
            }
            Action::Revoke(context) => self.revoke(context, model, network),
            Action::DropContext(context) => self.drop_context(context, model),
            Action::Crash => self.crash(model, network),
        }
        self.collect(model);
    }

    pub fn hear(&mut self, news: News, model: &mut Model<'_>, network: &Network) {
        match news {
            // Both ends may have asked.
            News::Connected { peer } if self.connected.contains(&peer) => {}
            News::Connected { peer } => {
                self.connected.push(peer);
                let (from_peer, to_peer) = (&network.wires[peer][self.rank], &network.wires[self.rank][peer]);
                self.engine.attach(peer, |inlets| {
                    Ok(inlets.attach_in_memory(peer, from_peer.clone(), to_peer.clone()))
                });
            }
            News::Lost { rank } => {
                model.on_loss(self.rank, rank);
                self.mail(Mail::Control(Notice::Lost { ranks: vec![rank], cause: "it crashed".into() }));
            }
            News::Revoked { context } => {
                model.on_revocation(self.rank, context);
                self.mail(Mail::Control(Notice::Revoked { context: context as u64 }));
            }
        }
        self.collect(model);
    }

    pub fn mail(&mut self, mail: Mail) {
        self.mailbox.post(mail);
        self.engine.progress();
    }

    /// Checks each request that has ended, and that none is left which should have. Takes their buffers back at once.
    pub fn collect(&mut self, model: &mut Model<'_>) {
        let mut index = 0;
        while let Some(&Started { id, ticket, .. }) = self.unfinished.get(index) {
            if !self.engine.requests().is_finished(id) {
                assert_eq!(model.verdict(ticket), None, "{ticket:?} of rank {} has not ended", self.rank);
                index += 1;
                continue;
            }
            let started = self.unfinished.remove(index);
            let result = self.engine.requests().collect(id);
            assert_eq!(result.is_none(), started.is_given_up, "exactly the results given up are forgotten");
            model.end(ticket, result.as_ref().map(|result| result.as_ref().map(drop).map_err(Error::kind)));
            if let Some(result) = result {
                self.check_data(&started, result, model);
            }
            self.retire(started.buffers);
        }
    }

    /// Abandons what is left: sends that no receive has matched.
    pub fn abandon_all(&mut self, model: &mut Model<'_>) {
        let ids: Vec<_> = self.unfinished.iter().map(|started| started.id).collect();
        for started in &mut self.unfinished {
            started.is_given_up = true;
            model.abandon(started.ticket);
        }
        self.engine.abandon(&ids);
        self.collect(model);
    }

    pub fn check_retired_buffers(&self) {
        assert!(self.retired.iter().all(Buffer::is_poisoned), "a buffer was written after its request ended");
    }

    fn check_data(&self, started: &Started, result: Result<Outcome>, model: &Model<'_>) {
        match (started.purpose, result) {
            (Purpose::Receive(receiving), Ok(outcome)) => {
                check_received((started.ticket, receiving), outcome, &started.buffers, model);
            }
            (Purpose::Receive(Receiving { room: Some(room), .. }), Err(error))
                if error.kind() == ErrorKind::Mismatch =>
            {
                assert!(started.buffers[0].bytes() == room.image(&[]), "a refused message was written");
            }
            (Purpose::Collective(call), Ok(outcome)) => {
                let member = self.scenario.member(started.context, self.rank).unwrap();
                self.scenario.calls[call].check(member, &started.buffers, outcome);
            }
            _ => {}
        }
    }

    fn retire(&mut self, mut buffers: Vec<Buffer>) {
        buffers.iter_mut().for_each(Buffer::poison);
        if !self.scenario.frees_buffers {
            self.retired.append(&mut buffers);
        }
    }

    /// Returns the engine's name for the context.
    fn open(&mut self, context: usize, model: &mut Model<'_>) -> u64 {
        if !self.opened.contains(&context) {
            self.opened.push(context);
            let member = self.scenario.member(context, self.rank).unwrap();
            self.engine.open_context(context as u64, self.scenario.contexts[context][member].clone());
            model.open_context(self.rank, context);
        }
        context as u64
    }

    fn note_started(
        &mut self,
        (id, ticket): (Result<RequestId>, Result<Ticket, ErrorKind>),
        context: usize,
        purpose: Purpose,
        buffers: Vec<Buffer>,
    ) {
        match both(id, ticket) {
            Some((id, ticket)) => {
                self.unfinished.push(Started { id, ticket, context, purpose, buffers, is_given_up: false });
            }
            None => self.retire(buffers),
        }
    }

    fn send(&mut self, sending: Sending, model: &mut Model<'_>) {
        let Sending { to, tag, element, arrangement, synchronous, .. } = sending;
        let context = self.open(sending.context, model);
        let mut buffer = Buffer::new(arrangement.image(sending.data()));
        let payload = match arrangement.is_contiguous() {
            true => Block::Borrowed(buffer.lend().read()).into(),
            false => Payload::Gathered(arrangement.list(buffer.lend(), |span| Block::Borrowed(span.read()))),
        };
        let send = Send { peer: to, tag, element: element.into(), payload, synchronous };
        let ticket = model.send(self.rank, sending);
        if sending.tries_at_once && self.engine.send_at_once(context, &send) {
            model.end(ticket.expect("a send that must fail has gone"), Some(Ok(())));
            return self.retire(vec![buffer]);
        }
        let id = self.engine.start_send(CallSite::here("send"), context, send, sending.tries_at_once);
        self.note_started((id, ticket), sending.context, Purpose::Send, vec![buffer]);
    }

    fn receive(&mut self, receiving: Receiving, model: &mut Model<'_>, network: &Network) {
        let context = self.open(receiving.context, model);
        let (sink, buffers) = sink_for(receiving);
        let receive = Receive { filter: receiving.filter, element: receiving.element.into(), sink };
        if let Some(from) = receiving.filter.source {
            let mut outcome = None;
            let try_at_once = || outcome = self.engine.receive_at_once(context, &receive, 1);
            let pieces = network.wires[from][self.rank].deliver(usize::MAX, try_at_once);
            if let Some(outcome) = outcome {
                let ticket =
                    model.receive(self.rank, receiving).expect("a receive that must fail has a message");
                pieces.into_iter().for_each(|piece| model.on_piece(from, self.rank, piece));
                model.end(ticket, Some(Ok(())));
                check_received((ticket, receiving), outcome, &buffers, model);
                return self.retire(buffers);
            }
        }
        let id = self.engine.start_receive(CallSite::here("receive"), context, receive);
        let ticket = model.receive(self.rank, receiving);
        self.note_started((id, ticket), receiving.context, Purpose::Receive(receiving), buffers);
    }

    fn probe(&mut self, receiving: Receiving, model: &mut Model<'_>) {
        let context = self.open(receiving.context, model);
        let found = self.engine.probe(context, receiving.filter);
        if let Some((outcome, send)) = both_found(found, model.probe(self.rank, receiving)) {
            check_envelope(&outcome, model.message(send));
        }
    }

    fn matched_probe(&mut self, receiving: Receiving, model: &mut Model<'_>) {
        let context = self.open(receiving.context, model);
        let found = self.engine.matched_probe(context, receiving.filter);
        if let Some(((id, outcome), send)) = both_found(found, model.probe(self.rank, receiving)) {
            check_envelope(&outcome, model.message(send));
            model.set_aside(send);
            self.set_aside.push((id, send, receiving));
        }
    }

    fn matched_receive(&mut self, model: &mut Model<'_>) {
        let Some((message, send, receiving)) = self.set_aside.pop() else { return };
        let (sink, buffers) = sink_for(receiving);
        let receive = MatchedReceive { message, element: receiving.element.into(), sink };
        let id =
            self.engine.start_matched_receive(CallSite::here("receive"), receiving.context as u64, receive);
        let ticket = model.matched_receive(self.rank, send, receiving);
        self.note_started((id, ticket), receiving.context, Purpose::Receive(receiving), buffers);
    }

    fn collective(&mut self, index: usize, model: &mut Model<'_>) {
        let call = &self.scenario.calls[index];
        let context = self.open(call.context, model);
        let (mut task, buffers) = call.task(self.scenario.member(call.context, self.rank).unwrap());
        let id = self.engine.start_collective(CallSite::here("collective"), context, &mut task);
        let ticket = model.collective(self.rank, index);
        self.note_started((id, ticket), call.context, Purpose::Collective(index), buffers);
    }

    fn choose_request(&self, choice: usize) -> Option<usize> {
        choice.checked_rem(self.unfinished.len()).filter(|&index| !self.unfinished[index].is_given_up)
    }

    fn abandon(&mut self, index: usize, model: &mut Model<'_>, network: &Network) {
        self.unfinished[index].is_given_up = true;
        let Started { id, ticket, context, purpose, .. } = self.unfinished[index];
        self.engine.abandon(&[id]);
        model.abandon(ticket);
        // The other members would wait for ever.
        if let Purpose::Collective(_) = purpose {
            self.announce_revocation(context, network);
        }
    }

    fn detach(&mut self, index: usize, model: &mut Model<'_>) {
        self.unfinished[index].is_given_up = true;
        let Started { id, ticket, .. } = self.unfinished[index];
        self.engine.note_dropped(id);
        self.engine.detach([id]);
        model.detach(ticket);
    }

    fn revoke(&mut self, context: usize, model: &mut Model<'_>, network: &Network) {
        self.engine.revoke(context as u64);
        model.on_revocation(self.rank, context);
        self.announce_revocation(context, network);
    }

    fn announce_revocation(&self, context: usize, network: &Network) {
        for &member in self.scenario.members(context) {
            network.pending.add(member, News::Revoked { context });
        }
    }

    fn drop_context(&mut self, context: usize, model: &mut Model<'_>) {
        let id = self.open(context, model);
        let is_held = |started: &Started| started.context == context && !started.is_given_up;
        while let Some(index) = self.unfinished.iter().position(is_held) {
            self.detach(index, model);
            self.collect(model);
        }
        self.set_aside.retain(|(_, _, receiving)| receiving.context != context);
        self.dropped.push(context);
        model.drop_context(self.rank, context);
        self.mail(Mail::ContextDropped(id));
    }

    /// What it has written may still arrive.
    fn crash(&mut self, model: &mut Model<'_>, network: &Network) {
        self.has_crashed = true;
        self.engine.stop(Error::new(ErrorKind::RankLost, "it crashed"));
        model.crash(self.rank);
        for other in model.live_ranks() {
            network.pending.add(other, News::Lost { rank: self.rank });
        }
    }
}

/// The engine's answer and the model's, unless both are the same error.
fn both<A, B>(answer: Result<A>, expected: Result<B, ErrorKind>) -> Option<(A, B)> {
    let error = answer.as_ref().err();
    assert_eq!(error.map(Error::kind), expected.as_ref().err().copied(), "the call gave {error:?}");
    answer.ok().zip(expected.ok())
}

fn both_found<A>(
    found: Result<Option<A>>,
    expected: Result<Option<Ticket>, ErrorKind>,
) -> Option<(A, Ticket)> {
    let (found, expected) = both(found, expected)?;
    assert_eq!(found.is_some(), expected.is_some(), "a probe should have found {expected:?}");
    found.zip(expected)
}

fn check_envelope(outcome: &Outcome, message: &Message) {
    let expected = (message.from, message.sending.tag, message.sending.data().len());
    assert_eq!((outcome.source, outcome.tag, outcome.bytes), expected, "source, tag and length");
}

fn sink_for(receiving: Receiving) -> (Sink<'static>, Vec<Buffer>) {
    let Some(room) = receiving.room else {
        let allocate = if receiving.element == Element::U8 { allocate::<u8> } else { allocate::<u32> };
        return (Sink::Allocate(allocate), Vec::new());
    };
    let mut buffer = Buffer::new(room.image(&[]));
    let sink = match room.is_contiguous() {
        true => Sink::Buffer(buffer.lend()),
        false => Sink::Scattered(room.list(buffer.lend(), |span| span)),
    };
    (sink, vec![buffer])
}

fn allocated_bytes(outcome: Outcome, element: Element) -> Vec<u8> {
    let vector = outcome.owned.unwrap();
    match element {
        Element::U8 => *vector.downcast().unwrap(),
        Element::U32 => bytemuck::cast_slice(&vector.downcast::<Vec<u32>>().unwrap()).to_vec(),
    }
}

fn check_received(
    (ticket, receiving): (Ticket, Receiving),
    outcome: Outcome,
    buffers: &[Buffer],
    model: &Model<'_>,
) {
    let Some(Verdict::Received(send)) = model.verdict(ticket) else { unreachable!() };
    check_envelope(&outcome, model.message(send));
    let data = model.message(send).sending.data();
    let is_right = match receiving.room {
        Some(room) => buffers[0].bytes() == room.image(data),
        None => allocated_bytes(outcome, receiving.element) == data,
    };
    assert!(is_right, "{ticket:?} has received wrong data");
}
