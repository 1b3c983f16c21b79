//! Pairs messages with receives, earliest first, in constant time however many wait on either side.

use std::collections::VecDeque;
use std::collections::hash_map::Entry;

use rustc_hash::{FxHashMap, FxHashSet};
use slab::Slab;

use crate::engine::task::Filter;
use crate::frame::{Class, Header};

/// What a message is matched on; or, with wildcards, what a receive asks for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Key {
    context: u64,
    source_and_tag: u64,
    /// A collective's step, and above it the flags below.
    detail: u64,
}

/// A key's shape is which of these two flags it has.
const ANY_SOURCE: usize = 1;
const ANY_TAG: usize = 2;
const SHAPES: usize = 4;
const COLLECTIVE: u64 = 4 << 32;

impl Key {
    #[inline(always)]
    pub fn of_message(source: usize, header: &Header) -> Self {
        let detail =
            if header.class() == Class::Collective { COLLECTIVE | u64::from(header.step) } else { 0 };
        Self {
            context: header.context(),
            source_and_tag: (source as u64) << 32 | u64::from(header.tag),
            detail,
        }
    }

    #[inline(always)]
    pub fn of_filter(context: u64, Filter { source, tag }: Filter) -> Self {
        let source_and_tag = (source.unwrap_or(0) as u64) << 32 | u64::from(tag.unwrap_or(0));
        let shape = source.map_or(ANY_SOURCE, |_| 0) | tag.map_or(ANY_TAG, |_| 0);
        Self { context, source_and_tag, detail: (shape as u64) << 32 }
    }

    /// The one sender that this accepts, if it is that narrow.
    pub fn source(self) -> Option<usize> {
        (self.shape() & ANY_SOURCE == 0).then_some((self.source_and_tag >> 32) as usize)
    }

    #[inline(always)]
    fn shape(self) -> usize {
        (self.detail >> 32) as usize % SHAPES
    }

    /// The key of that shape which accepts this message. No wildcard accepts a collective's.
    #[inline(always)]
    fn widened(self, shape: usize) -> Option<Self> {
        let kept = [u64::MAX, u64::MAX >> 32, u64::MAX << 32, 0][shape];
        let widened = Self {
            source_and_tag: self.source_and_tag & kept,
            detail: self.detail | (shape as u64) << 32,
            ..self
        };
        (shape == 0 || self.detail & COLLECTIVE == 0).then_some(widened)
    }
}

/// A queue of slab indices for each key, doubly linked so that any one can leave.
#[derive(Default)]
struct Queues {
    ends: FxHashMap<Key, Ends>,
    links: Vec<Neighbours>,
}

struct Ends {
    first: u32,
    last: u32,
}

/// Meaningless on the side where an entry is an end.
#[derive(Clone, Copy, Default)]
struct Neighbours {
    before: u32,
    after: u32,
}

impl Queues {
    #[inline(always)]
    fn push(&mut self, key: Key, index: usize) {
        if self.links.len() <= index {
            self.links.resize(index + 1, Neighbours::default());
        }
        match self.ends.entry(key) {
            Entry::Vacant(entry) => drop(entry.insert(Ends { first: index as u32, last: index as u32 })),
            Entry::Occupied(mut entry) => {
                let before = std::mem::replace(&mut entry.get_mut().last, index as u32);
                self.links[index].before = before;
                self.links[before as usize].after = index as u32;
            }
        }
    }

    #[inline(always)]
    fn first(&self, key: Key) -> Option<usize> {
        self.ends.get(&key).map(|ends| ends.first as usize)
    }

    /// Removes the entry `index`, or else the first, and returns which that was.
    #[inline(always)]
    fn remove(&mut self, key: Key, index: Option<usize>) -> Option<usize> {
        let Entry::Occupied(mut entry) = self.ends.entry(key) else { return None };
        let ends = entry.get_mut();
        let index = index.unwrap_or(ends.first as usize);
        let Neighbours { before, after } = self.links[index];
        match (ends.first as usize == index, ends.last as usize == index) {
            (true, true) => drop(entry.remove()),
            (true, false) => ends.first = after,
            (false, true) => ends.last = before,
            (false, false) => {
                self.links[before as usize].after = after;
                self.links[after as usize].before = before;
            }
        }
        Some(index)
    }
}

struct Waiting<T> {
    key: Key,
    order: u64,
    item: T,
}

/// Receives that wait for a message.
pub(super) struct PostedQueue<T> {
    /// While messages come in the order of their receives, as they mostly do, these need no index. The first
    /// that does not moves them all to `waiting`, so one of the two is always empty.
    in_order: VecDeque<(Key, T)>,
    waiting: Slab<Waiting<T>>,
    queues: Queues,
    /// The place in `waiting` of each that has a request to itself.
    of_request: FxHashMap<usize, usize>,
    with_wildcards: usize,
    count: u64,
}

pub(super) trait Posted {
    /// The request that is nothing but this receive.
    fn sole_request(&self) -> Option<usize>;
}

impl<T: Posted> PostedQueue<T> {
    pub fn new() -> Self {
        Self {
            in_order: VecDeque::new(),
            waiting: Slab::new(),
            queues: Queues::default(),
            of_request: FxHashMap::default(),
            with_wildcards: 0,
            count: 0,
        }
    }

    #[inline(always)]
    pub fn push(&mut self, key: Key, item: T) {
        if self.is_in_order() { self.push_in_order(key, item) } else { self.index(key, item) }
    }

    #[inline(always)]
    pub fn is_in_order(&self) -> bool {
        self.waiting.is_empty()
    }

    /// As `push`, for a caller that has asked `is_in_order`.
    #[inline(always)]
    pub fn push_in_order(&mut self, key: Key, item: T) {
        self.in_order.push_back((key, item));
    }

    fn index(&mut self, key: Key, item: T) {
        self.count += 1;
        self.with_wildcards += usize::from(key.shape() != 0);
        let (request, index) =
            (item.sole_request(), self.waiting.insert(Waiting { key, order: self.count, item }));
        self.of_request.extend(request.map(|request| (request, index)));
        self.queues.push(key, index);
    }

    /// Takes the earliest receive that accepts the message.
    #[inline(always)]
    pub fn take(&mut self, message: Key) -> Option<T> {
        match self.in_order.pop_front_if(|(key, _)| message.widened(key.shape()) == Some(*key)) {
            Some((_, item)) => Some(item),
            None => self.search(message),
        }
    }

    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.in_order.is_empty() && self.waiting.is_empty()
    }

    /// Takes a request's receive, unless that has matched a message.
    pub fn take_of_request(&mut self, request: usize) -> Option<T> {
        self.index_all();
        self.of_request.get(&request).copied().map(|index| self.remove(index))
    }

    fn index_all(&mut self) {
        while let Some((key, item)) = self.in_order.pop_front() {
            self.index(key, item);
        }
    }

    fn search(&mut self, message: Key) -> Option<T> {
        self.index_all();
        if self.with_wildcards == 0 {
            return self.queues.remove(message, None).map(|index| self.take_unqueued(index).item);
        }
        let candidates = (0..SHAPES).filter_map(|shape| self.queues.first(message.widened(shape)?));
        candidates.min_by_key(|&index| self.waiting[index].order).map(|index| self.remove(index))
    }

    pub fn iter(&self) -> impl Iterator<Item = (Key, &T)> {
        let later = self.waiting.iter().map(|(_, waiting)| (waiting.key, &waiting.item));
        self.in_order.iter().map(|(key, item)| (*key, item)).chain(later)
    }

    pub fn discard(&mut self, unwanted: impl Fn(&T) -> bool) {
        self.in_order.retain(|(_, item)| !unwanted(item));
        let unwanted = self.waiting.iter().filter(|(_, waiting)| unwanted(&waiting.item));
        for index in unwanted.map(|(index, _)| index).collect::<Vec<_>>() {
            self.remove(index);
        }
    }

    fn remove(&mut self, index: usize) -> T {
        let Waiting { key, item, .. } = self.take_unqueued(index);
        self.with_wildcards -= usize::from(key.shape() != 0);
        self.queues.remove(key, Some(index));
        item
    }

    fn take_unqueued(&mut self, index: usize) -> Waiting<T> {
        let waiting = self.waiting.remove(index);
        if let Some(request) = waiting.item.sole_request() {
            self.of_request.remove(&request);
        }
        waiting
    }
}

/// Messages that wait for a receive.
pub(super) struct UnexpectedQueue<T> {
    waiting: Slab<Waiting<T>>,
    /// Those of `waiting` that a matched probe has taken out of every index.
    set_aside: FxHashSet<usize>,
    /// One index for each shape of receive that the program has used so far.
    by_shape: [Option<Queues>; SHAPES],
    count: u64,
}

impl<T> UnexpectedQueue<T> {
    pub fn new() -> Self {
        Self {
            waiting: Slab::new(),
            set_aside: FxHashSet::default(),
            by_shape: [Some(Queues::default()), None, None, None],
            count: 0,
        }
    }

    pub fn push(&mut self, key: Key, item: T) -> usize {
        self.count += 1;
        let index = self.waiting.insert(Waiting { key, order: self.count, item });
        self.each_index(key, |queues, key| queues.push(key, index));
        index
    }

    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.waiting.is_empty()
    }

    pub fn len(&self) -> usize {
        self.waiting.len()
    }

    /// The earliest message that the receive accepts.
    #[inline(always)]
    pub fn find(&mut self, receive: Key) -> Option<usize> {
        if self.waiting.is_empty() {
            return None;
        }
        let shape = receive.shape();
        self.by_shape[shape]
            .get_or_insert_with(|| Self::index_by(&self.waiting, &self.set_aside, shape))
            .first(receive)
    }

    pub fn get(&self, index: usize) -> Option<&T> {
        self.waiting.get(index).map(|waiting| &waiting.item)
    }

    pub fn get_mut(&mut self, index: usize) -> &mut T {
        &mut self.waiting[index].item
    }

    pub fn remove(&mut self, index: usize) -> T {
        let Waiting { key, item, .. } = self.waiting.remove(index);
        if self.set_aside.is_empty() || !self.set_aside.remove(&index) {
            self.unindex(key, index);
        }
        item
    }

    /// Keeps a message, but lets no receive find it.
    pub fn set_aside(&mut self, index: usize) {
        self.set_aside.insert(index);
        self.unindex(self.waiting[index].key, index);
    }

    pub fn is_set_aside(&self, index: usize) -> bool {
        self.set_aside.contains(&index)
    }

    fn unindex(&mut self, key: Key, index: usize) {
        self.each_index(key, |queues, key| {
            queues.remove(key, Some(index));
        });
    }

    /// In no particular order.
    pub fn iter(&self) -> impl Iterator<Item = (usize, &T)> {
        self.waiting.iter().map(|(index, waiting)| (index, &waiting.item))
    }

    fn each_index(&mut self, key: Key, mut visit: impl FnMut(&mut Queues, Key)) {
        for (shape, queues) in self.by_shape.iter_mut().enumerate() {
            if let (Some(queues), Some(key)) = (queues, key.widened(shape)) {
                visit(queues, key);
            }
        }
    }

    #[cold]
    fn index_by(waiting: &Slab<Waiting<T>>, set_aside: &FxHashSet<usize>, shape: usize) -> Queues {
        let mut in_order: Vec<_> = waiting.iter().filter(|(index, _)| !set_aside.contains(index)).collect();
        in_order.sort_unstable_by_key(|(_, waiting)| waiting.order);
        let mut queues = Queues::default();
        for (index, waiting) in in_order {
            if let Some(key) = waiting.key.widened(shape) {
                queues.push(key, index);
            }
        }
        queues
    }
}

#[cfg(test)]
mod tests {
    impl super::Posted for usize {
        fn sole_request(&self) -> Option<usize> {
            Some(*self)
        }
    }

    use bytemuck::Zeroable;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        /// The reference is the MPI standard's own description: two lists, searched from the front.
        #[test]
        fn matches_as_two_lists_would(
            events in prop::collection::vec((any::<bool>(), 0..2u64, 0..3usize, 0..3u32, 0..8usize), 0..300)
        ) {
            let (mut posted, mut unexpected) = (PostedQueue::new(), UnexpectedQueue::new());
            let mut receives: Vec<(usize, u64, Filter)> = Vec::new();
            let mut messages: Vec<(usize, u64, usize, u32)> = Vec::new();
            let accepts = |filter: Filter, source, tag| {
                filter.source.is_none_or(|s| s == source) && filter.tag.is_none_or(|t| t == tag)
            };
            for (id, (is_message, context, source, tag, shape)) in events.into_iter().enumerate() {
                if is_message {
                    let key = Key::of_message(source, &Header::envelope(context, tag, Zeroable::zeroed()));
                    let expected = receives.iter().position(|&(_, c, f)| c == context && accepts(f, source, tag));
                    prop_assert_eq!(posted.take(key), expected.map(|at| receives.remove(at).0));
                    if expected.is_none() {
                        unexpected.push(key, id);
                        messages.push((id, context, source, tag));
                    }
                } else {
                    let (any_source, any_tag) = (shape == 1 || shape == 3, shape == 2 || shape == 3);
                    let filter = Filter { source: (!any_source).then_some(source), tag: (!any_tag).then_some(tag) };
                    let key = Key::of_filter(context, filter);
                    let expected = messages.iter().position(|&(_, c, s, t)| c == context && accepts(filter, s, t));
                    let found = unexpected.find(key).map(|index| unexpected.remove(index));
                    prop_assert_eq!(found, expected.map(|at| messages.remove(at).0));
                    if expected.is_none() {
                        posted.push(key, id);
                        receives.push((id, context, filter));
                    }
                }
            }
        }
    }
}
