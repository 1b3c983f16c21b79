//! One place for the service thread to wait: for a message, a finished task or a deadline.

use std::future::Future;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender};
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

use super::task::Signal;

pub(crate) struct Mailbox<T> {
    signals: Receiver<Signal<T>>,
    waker: Waker,
}

struct SignalWaker<T>(Sender<Signal<T>>);

impl<T: Send> Wake for SignalWaker<T> {
    fn wake(self: Arc<Self>) {
        // No one listens once the farm is over.
        let _ = self.0.send(Signal::Message);
    }
}

impl<T: Send + 'static> Mailbox<T> {
    /// Also returns the computing thread's end.
    pub(crate) fn new() -> (Self, Sender<Signal<T>>) {
        let (sender, signals) = std::sync::mpsc::channel();
        (Self { signals, waker: Waker::from(Arc::new(SignalWaker(sender.clone()))) }, sender)
    }

    /// The request's result if it has one. Otherwise [`Signal::Message`] will follow when it has.
    pub(crate) fn poll<F: Future + Unpin>(&self, request: &mut F) -> Option<F::Output> {
        match Pin::new(request).poll(&mut Context::from_waker(&self.waker)) {
            Poll::Ready(result) => Some(result),
            Poll::Pending => None,
        }
    }

    /// Sleeps until the first signal or the timeout, and yields all signals that there are by then.
    pub(crate) fn wait(&self, timeout: Duration) -> Vec<Signal<T>> {
        self.signals.recv_timeout(timeout).into_iter().chain(self.signals.try_iter()).collect()
    }
}
