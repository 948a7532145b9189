//! The elements of a queue, and the two lines of ops that wait for it. Each line is served in order.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::task::{Poll, Waker};

use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use tenrill_graph::prelude::*;

use super::layout::{Tuple, Tuples};
use crate::random::words::{Words, seeded};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Rules {
    pub capacity: usize,
    /// How many elements must stay until the queue closes.
    pub reserve: usize,
    /// The seeds by which elements leave, if not in their order.
    pub shuffle: Option<[i64; 2]>,
}

/// What an op waits for.
pub(super) enum Wish {
    Enqueue(Tuples),
    /// It waits behind the enqueues that came before it.
    Close,
    Dequeue {
        count: usize,
        accepts_fewer: bool,
    },
}

/// An element, with its place in the order of arrival.
struct Item(u64, Tuple);

type Ticket = u64;

#[derive(Default)]
struct Progress {
    /// What a dequeue has taken so far. It may need more than the capacity, so it takes elements as they come.
    taken: Vec<Item>,
    outcome: Option<Result<()>>,
    waker: Option<Waker>,
}

pub(super) struct State {
    rules: Rules,
    shuffle: Option<Words>,
    items: VecDeque<Item>,
    is_closed: bool,
    /// Numbers items and tickets.
    serial: u64,
    /// Enqueues, and closes as `None`.
    producers: VecDeque<(Ticket, Option<Tuples>)>,
    /// Each with its count, and whether it accepts fewer.
    consumers: VecDeque<(Ticket, usize, bool)>,
    progress: FxHashMap<Ticket, Progress>,
}

impl State {
    pub fn new(rules: Rules) -> Self {
        let (items, producers, consumers, progress) = Default::default();
        let shuffle = rules.shuffle.map(|seeds| Words::new(seeded(seeds), 0));
        Self { rules, shuffle, items, is_closed: false, serial: 0, producers, consumers, progress }
    }

    pub fn len(&self) -> usize {
        self.items.len()
    }

    pub fn is_closed(&self) -> bool {
        self.is_closed
    }

    /// Closes at once, which cancels the enqueues that wait.
    pub fn close_now(&mut self) {
        self.is_closed = true;
        self.settle();
    }

    /// Fails the ops that wait, and starts again with no elements.
    pub fn reset(&mut self) {
        self.items.clear();
        self.close_now();
        (self.items, self.is_closed) = Default::default();
    }

    fn join(&mut self, wish: Wish) -> Ticket {
        self.serial += 1;
        let ticket = self.serial;
        self.progress.insert(ticket, Progress::default());
        match wish {
            Wish::Enqueue(tuples) => self.producers.push_back((ticket, Some(tuples))),
            Wish::Close => self.producers.push_back((ticket, None)),
            Wish::Dequeue { count, accepts_fewer } => self.consumers.push_back((ticket, count, accepts_fewer)),
        }
        self.settle();
        ticket
    }

    /// Serves both lines as far as they can go.
    fn settle(&mut self) {
        loop {
            while let Some((ticket, outcome)) = self.produce() {
                self.producers.pop_front();
                self.finish(ticket, outcome);
            }
            let len = self.items.len();
            while let Some((ticket, outcome)) = self.consume() {
                self.consumers.pop_front();
                self.finish(ticket, outcome);
            }
            if self.items.len() >= len {
                return;
            }
        }
    }

    /// Serves the first producer, and gives its outcome if it is done.
    fn produce(&mut self) -> Option<(Ticket, Result<()>)> {
        let (ticket, tuples) = self.producers.front_mut()?;
        if self.is_closed {
            return Some((*ticket, Err(error!(Cancelled, "the queue is closed"))));
        }
        let Some(tuples) = tuples else {
            self.is_closed = true;
            return Some((*ticket, Ok(())));
        };
        let room = self.rules.capacity.saturating_sub(self.items.len()).min(tuples.len());
        let outcome = self.items.try_reserve(room).map_err(Into::into).and_then(|()| {
            tuples.take(room).try_for_each(|tuple| {
                self.serial += 1;
                tuple.map(|tuple| self.items.push_back(Item(self.serial, tuple)))
            })
        });
        (outcome.is_err() || tuples.len() == 0).then_some((*ticket, outcome))
    }

    fn consume(&mut self) -> Option<(Ticket, Result<()>)> {
        let &(ticket, mut count, accepts_fewer) = self.consumers.front()?;
        let taken = &mut self.progress.get_mut(&ticket)?.taken;
        let left = taken.len() + self.items.len();
        if self.is_closed && left < count {
            if !accepts_fewer || left == 0 {
                let taken = std::mem::take(taken);
                self.give_back(taken);
                let error = error!(OutOfRange, "the queue is closed, and has {left} of the {count} elements wanted");
                return Some((ticket, Err(error)));
            }
            count = left;
        }
        let reserve = if self.is_closed { 0 } else { self.rules.reserve };
        while taken.len() < count && self.items.len() > reserve {
            taken.extend(match &mut self.shuffle {
                Some(words) => self.items.swap_remove_back(words.below(self.items.len())),
                None => self.items.pop_front(),
            });
        }
        (taken.len() == count).then_some((ticket, Ok(())))
    }

    fn finish(&mut self, ticket: Ticket, outcome: Result<()>) {
        let progress = self.progress.entry(ticket).or_default();
        progress.outcome = Some(outcome);
        progress.waker.take().into_iter().for_each(Waker::wake);
    }

    /// Puts elements back where they were, even beyond the capacity.
    fn give_back(&mut self, taken: Vec<Item>) {
        for item in taken.into_iter().rev() {
            let is_ordered = self.shuffle.is_none();
            let place = if is_ordered { self.items.partition_point(|other| other.0 < item.0) } else { 0 };
            self.items.insert(place, item);
        }
    }

    /// Forgets an op that gave up, and returns what it and the first dequeue in line had taken.
    fn leave(&mut self, ticket: Ticket, taken: Vec<Item>) {
        self.producers.retain(|waiter| waiter.0 != ticket);
        self.consumers.retain(|waiter| waiter.0 != ticket);
        self.give_back(taken);
        if let Some(first) = self.consumers.front().and_then(|first| self.progress.get_mut(&first.0)) {
            let later = std::mem::take(&mut first.taken);
            self.give_back(later);
        }
        self.settle();
    }
}

/// An op's place in a line, which it leaves when this is dropped.
struct Place {
    state: Arc<Mutex<State>>,
    ticket: Ticket,
}

impl Drop for Place {
    fn drop(&mut self) {
        let mut state = self.state.lock();
        if let Some(progress) = state.progress.remove(&self.ticket) {
            state.leave(self.ticket, progress.taken);
        }
    }
}

/// Joins a line now. The result is `deliver` of the elements taken, which go back unless it succeeds.
pub(super) fn wait(
    state: &Arc<Mutex<State>>,
    wish: Wish,
    deliver: impl Fn(&[&Tuple]) -> Result<Outputs> + Send + 'static,
) -> Pending {
    let place = Place { ticket: state.lock().join(wish), state: state.clone() };
    Box::pin(poll_fn(move |context| {
        let Place { state, ticket } = &place;
        let mut locked = state.lock();
        let progress = locked.progress.entry(*ticket).or_default();
        let Some(outcome) = progress.outcome.take() else {
            progress.waker = Some(context.waker().clone());
            return Poll::Pending;
        };
        let taken = std::mem::take(&mut progress.taken);
        locked.progress.remove(ticket);
        drop(locked);
        outcome?;
        let outputs = deliver(&taken.iter().map(|item| &item.1).collect::<SmallVec<[_; 1]>>());
        Poll::Ready(outputs.inspect_err(|_| state.lock().leave(*ticket, taken)))
    }))
}
