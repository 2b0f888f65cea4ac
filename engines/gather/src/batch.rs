//! A request while its reads are under way. Every read holds an `Arc` of it, and it answers when
//! the last is dropped, so no buffer or file can go away under the kernel.

use std::io;
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::plan::{Plan, ReadRange};
use crate::row_cache::{RowCache, Version};
use crate::rows::Reply;
use crate::source::Source;
use crate::{Error, Rows};

pub(crate) struct Batch {
    pub plan: Plan,
    source: Arc<Source>,
    /// Takes the rows once they have been read.
    row_cache: Option<(Arc<RowCache>, Version)>,
    /// Unset once it has failed.
    progress: Mutex<Option<Progress>>,
    /// Locked apart, so that issuing reads never waits for a copy.
    reply: Mutex<Option<Reply>>,
}

struct Progress {
    rows: Rows,
    filled: usize,
}

pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Batch {
    pub(crate) fn new(
        plan: Plan,
        source: Arc<Source>,
        row_cache: Option<(Arc<RowCache>, Version)>,
        rows: Rows,
        reply: Reply,
    ) -> Self {
        Self {
            plan,
            source,
            row_cache,
            progress: Mutex::new(Some(Progress { rows, filled: 0 })),
            reply: Mutex::new(Some(reply)),
        }
    }

    /// Whether somebody still waits for the answer.
    pub(crate) fn is_awaited(&self) -> bool {
        (lock(&self.reply).as_ref()).is_some_and(|reply| !reply.is_closed())
    }

    fn answer(&self, answer: Result<Rows, Error>) {
        if let Some(reply) = lock(&self.reply).take() {
            // The request may have been dropped.
            let _ = reply.send(answer);
        }
    }
}

impl Drop for Batch {
    fn drop(&mut self) {
        let progress = lock(&self.progress).take();
        if let Some(done) = progress.filter(|done| done.filled == self.plan.bytes()) {
            if let Some((cache, version)) = &self.row_cache {
                cache.keep(*version, self.plan.wanted(), &done.rows);
            }
            self.answer(Ok(done.rows));
        }
    }
}

/// One span on its way into a buffer, which may take several system calls.
pub(crate) struct Read {
    batch: Arc<Batch>,
    span: ReadRange,
    /// The bytes at the buffer's start that are good.
    done: usize,
    requests: u64,
    bytes_read: u64,
}

impl Read {
    pub(crate) fn new(batch: Arc<Batch>, span: ReadRange) -> Self {
        Self {
            batch,
            span,
            done: 0,
            requests: 0,
            bytes_read: 0,
        }
    }

    pub(crate) fn source(&self) -> &Arc<Source> {
        &self.batch.source
    }

    fn needed(&self) -> usize {
        (self.span.bytes.end - self.span.bytes.start) as usize
    }

    pub(crate) fn buffer_bytes(&self) -> usize {
        (self.needed()).next_multiple_of(self.source().alignment as usize)
    }

    /// The offset to read from, and the part of the buffer to read into.
    pub(crate) fn remainder(&self) -> (u64, Range<usize>) {
        let from = self.source().align_down(self.done as u64);
        let part = from as usize..self.buffer_bytes();
        (self.span.bytes.start + from, part)
    }

    /// Takes the outcome of reading the remainder. Returns the read if there is more to do.
    pub(crate) fn advance(mut self, outcome: io::Result<usize>, buffer: &[u8]) -> Option<Self> {
        let from = self.remainder().1.start;
        self.requests += 1;
        match outcome {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => Some(self),
            Err(error) => self.fail(error),
            Ok(count) if from + count <= self.done => {
                self.fail(io::ErrorKind::UnexpectedEof.into())
            }
            Ok(count) => {
                self.done = from + count;
                self.bytes_read += count as u64;
                if self.done < self.needed() {
                    return Some(self);
                }
                let mut progress = lock(&self.batch.progress);
                let Progress { rows, filled } = progress.as_mut()?;
                *filled += (self.batch.plan).scatter(&self.span, buffer, &mut rows.memory);
                rows.stats.requests += self.requests;
                rows.stats.bytes_read += self.bytes_read;
                None
            }
        }
    }

    /// Ends the whole request.
    pub(crate) fn fail(self, error: io::Error) -> Option<Self> {
        let error = Error::read(&self.source().name, self.remainder().0, error);
        self.batch.answer(Err(error));
        *lock(&self.batch.progress) = None;
        None
    }
}
