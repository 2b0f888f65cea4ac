//! A request's answer.

use std::ops::{AddAssign, Deref, DerefMut};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake};
use std::thread::{self, Thread};
use std::time::Duration;

use tokio::sync::oneshot;

use crate::memory::Memory;
use crate::{Error, Result};

const UNANSWERED: Error = Error::Bug("a request was left unanswered");

/// The bytes of the rows, in C order, in the order that they were asked for.
#[derive(Debug)]
pub struct Rows {
    pub(crate) memory: Memory,
    pub stats: Stats,
}

impl Deref for Rows {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.memory
    }
}

impl DerefMut for Rows {
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.memory
    }
}

/// What it took to get some rows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Stats {
    pub rows: u64,
    /// Those that were copied from the page cache without a read.
    pub cached_rows: u64,
    /// Those that were copied from the table's own cache of rows.
    pub hot_rows: u64,
    /// Reads that were given to the kernel.
    pub requests: u64,
    pub bytes_read: u64,
}

impl AddAssign for Stats {
    fn add_assign(&mut self, other: Self) {
        self.rows += other.rows;
        self.cached_rows += other.cached_rows;
        self.hot_rows += other.hot_rows;
        self.requests += other.requests;
        self.bytes_read += other.bytes_read;
    }
}

pub(crate) type Reply = oneshot::Sender<Result<Rows>>;

/// A request that is under way. Await it on any executor. Dropping it abandons the reads that
/// have not started; the others end in memory that the pool owns.
#[derive(Debug)]
#[must_use = "dropping a request abandons it"]
pub struct Gather(oneshot::Receiver<Result<Rows>>);

impl Gather {
    pub(crate) fn new() -> (Reply, Self) {
        let (reply, answer) = oneshot::channel();
        (reply, Self(answer))
    }

    /// Blocks the thread, which must not be one that runs async tasks.
    pub fn wait(self) -> Result<Rows> {
        self.0.blocking_recv().unwrap_or(Err(UNANSWERED))
    }

    /// Blocks the thread for at most `patience`. None if the rows are not there yet.
    pub fn wait_for(&mut self, patience: Duration) -> Option<Result<Rows>> {
        let waker = Arc::new(Unpark(thread::current())).into();
        let mut poll = || match Pin::new(&mut *self).poll(&mut Context::from_waker(&waker)) {
            Poll::Ready(answer) => Some(answer),
            Poll::Pending => None,
        };
        poll().or_else(|| {
            thread::park_timeout(patience);
            poll()
        })
    }
}

struct Unpark(Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

impl Future for Gather {
    type Output = Result<Rows>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<Rows>> {
        let answer = Pin::new(&mut self.0).poll(context);
        answer.map(|answer| answer.unwrap_or(Err(UNANSWERED)))
    }
}
