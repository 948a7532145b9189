//! Where the senders and receivers of tensors meet.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::sync::Arc;
use std::task::{Poll, Waker};

use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use tenrill_tensor::Tensor;

/// Tensors by key, each received once, in the order sent. Sending never waits.
#[derive(Clone, Default)]
pub struct Rendezvous(Arc<Mutex<FxHashMap<Arc<str>, Channel>>>);

#[derive(Default)]
struct Channel {
    sent: VecDeque<Tensor>,
    receivers: Vec<Waker>,
}

impl Rendezvous {
    pub fn send(&self, key: Arc<str>, tensor: Tensor) {
        let mut channels = self.0.lock();
        let channel = channels.entry(key).or_default();
        channel.sent.push_back(tensor);
        channel.receivers.drain(..).for_each(Waker::wake);
    }

    pub fn try_receive(&self, key: &str) -> Option<Tensor> {
        take(&mut self.0.lock(), key)
    }

    pub fn receive(&self, key: Arc<str>) -> impl Future<Output = Tensor> + use<> {
        let shared = self.0.clone();
        poll_fn(move |context| {
            let mut channels = shared.lock();
            if let Some(tensor) = take(&mut channels, &key) {
                return Poll::Ready(tensor);
            }
            let receivers = &mut channels.entry(key.clone()).or_default().receivers;
            if !receivers.iter().any(|waker| waker.will_wake(context.waker())) {
                receivers.push(context.waker().clone());
            }
            Poll::Pending
        })
    }
}

fn take(channels: &mut FxHashMap<Arc<str>, Channel>, key: &str) -> Option<Tensor> {
    let channel = channels.get_mut(key)?;
    let tensor = channel.sent.pop_front()?;
    if channel.sent.is_empty() {
        channels.remove(key);
    }
    Some(tensor)
}
