//! Collectives among the devices of one process. The last member to arrive computes every result.

use std::collections::BTreeMap;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use parking_lot::Mutex;
use tenrill_graph::DeviceName;
use tenrill_graph::prelude::*;
use tenrill_tensor::Error;

use super::operation::{Part, results};
use super::{Instance, Member, Transport};

#[derive(Default)]
pub(super) struct Local(Arc<Mutex<Hall>>);

#[derive(Default)]
struct Hall {
    /// Those that still lack a member, oldest first. A device that comes again before its peers starts another.
    meetings: Vec<Meeting>,
    abort: Option<Error>,
}

struct Meeting {
    instance: Instance,
    group_size: usize,
    /// Ranks follow the order of the devices.
    members: BTreeMap<DeviceName, (Part, Arc<Seat>)>,
}

/// Where a member's result is left.
#[derive(Default)]
struct Seat(Mutex<(Option<Result<Tensor>>, Option<Waker>)>);

impl Seat {
    fn deliver(&self, result: Result<Tensor>) {
        let (slot, waker) = &mut *self.0.lock();
        *slot = Some(result);
        waker.take().into_iter().for_each(Waker::wake);
    }

    fn poll(&self, context: &Context) -> Poll<Result<Tensor>> {
        let (slot, waker) = &mut *self.0.lock();
        *waker = Some(context.waker().clone());
        slot.take().map_or(Poll::Pending, Poll::Ready)
    }
}

impl Meeting {
    fn fail(self, error: &Error) {
        self.members.into_values().for_each(|(_, seat)| seat.deliver(Err(error.clone())));
    }

    fn conclude(self, pool: Pool) {
        let (parts, seats): (Vec<_>, Vec<_>) = self.members.into_values().unzip();
        let results = results(&parts, pool).context(|| self.instance);
        for (rank, seat) in seats.iter().enumerate() {
            seat.deliver(results.as_ref().map(|results| results[rank].clone()).map_err(Error::clone));
        }
    }
}

impl Hall {
    /// Seats a member, and gives the meeting if that completes it.
    fn admit(&mut self, member: &Member, part: Part, seat: Arc<Seat>) -> Result<Option<Meeting>> {
        self.abort.clone().map_or(Ok(()), Err)?;
        let &Member { instance, group_size, ref device, .. } = member;
        let is_open = |meeting: &Meeting| meeting.instance == instance && !meeting.members.contains_key(device);
        let index = self.meetings.iter().position(is_open).unwrap_or_else(|| {
            self.meetings.push(Meeting { instance, group_size, members: BTreeMap::new() });
            self.meetings.len() - 1
        });
        let meeting = &mut self.meetings[index];
        if meeting.group_size != group_size {
            let error = error!("{instance}: the members give group sizes {} and {group_size}", meeting.group_size);
            self.meetings.remove(index).fail(&error);
            return Err(error);
        }
        meeting.members.insert(device.clone(), (part, seat));
        Ok((meeting.members.len() == group_size).then(|| self.meetings.remove(index)))
    }

    /// Fails the meeting that has this seat, if it still lacks a member.
    fn break_up(&mut self, seat: &Arc<Seat>, cause: impl FnOnce() -> Error) {
        let has_seat = |meeting: &Meeting| meeting.members.values().any(|(_, other)| Arc::ptr_eq(other, seat));
        let Some(index) = self.meetings.iter().position(has_seat) else { return };
        let meeting = self.meetings.remove(index);
        let (instance, present, expected) = (meeting.instance, meeting.members.len(), meeting.group_size);
        meeting.fail(&cause().context(format_args!("{instance} has {present} of its {expected} members")));
    }
}

/// A member that waits. If it gives up, the others fail too, instead of waiting for ever.
struct Waiter {
    hall: Arc<Mutex<Hall>>,
    seat: Arc<Seat>,
    /// Dropping it ends the thread that watches the timeout.
    alarm: Option<mpsc::Sender<()>>,
}

impl Waiter {
    fn set_alarm(&mut self, timeout: Duration) -> Result<()> {
        let (hall, seat, (sender, receiver)) = (self.hall.clone(), self.seat.clone(), mpsc::channel());
        self.alarm = Some(sender);
        std::thread::Builder::new().name("tenrill-timeout".into()).spawn(move || {
            if receiver.recv_timeout(timeout) == Err(RecvTimeoutError::Timeout) {
                hall.lock().break_up(&seat, || error!(DeadlineExceeded, "the rest did not come within {timeout:?}"));
            }
        })?;
        Ok(())
    }
}

impl Future for Waiter {
    type Output = Result<Outputs>;

    fn poll(self: std::pin::Pin<&mut Self>, context: &mut Context) -> Poll<Self::Output> {
        self.seat.poll(context).map_ok(|result| outputs![result])
    }
}

impl Drop for Waiter {
    fn drop(&mut self) {
        self.hall.lock().break_up(&self.seat, || error!(Cancelled, "one of them was cancelled"));
    }
}

impl Transport for Local {
    fn join(&self, member: &Member, part: Part, pool: Pool) -> Result<Pending> {
        let mut waiter = Waiter { hall: self.0.clone(), seat: Arc::default(), alarm: None };
        let complete = self.0.lock().admit(member, part, waiter.seat.clone());
        match (complete?, member.timeout) {
            (Some(meeting), _) => meeting.conclude(pool),
            (None, Some(timeout)) => waiter.set_alarm(timeout)?,
            (None, None) => {}
        }
        Ok(Box::pin(waiter))
    }

    fn abort(&self, error: Error) {
        let Hall { meetings, abort } = &mut *self.0.lock();
        let error = abort.get_or_insert(error);
        meetings.drain(..).for_each(|meeting| meeting.fail(error));
    }
}
