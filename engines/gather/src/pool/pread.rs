//! The engine that works everywhere: threads that each make one blocking read at a time.

use std::num::NonZeroUsize;
use std::os::unix::fs::FileExt;
use std::{io, thread};

use memmap2::MmapMut;

use super::{Queue, Running};
use crate::plan::MAX_READ;

/// Makes do with fewer threads if the system allows no more.
pub(crate) fn start(threads: NonZeroUsize) -> io::Result<Running> {
    let running = Running::new();
    let spawn = || {
        let (queue, mut buffer) = (running.queue.clone(), MmapMut::map_anon(MAX_READ)?);
        let builder = thread::Builder::new().name("gather-pread".to_owned());
        builder.spawn(move || serve(&queue, &mut buffer)).map(drop)
    };
    spawn()?;
    let _ = (1..threads.get()).try_for_each(|_| spawn());
    Ok(running)
}

fn serve(queue: &Queue, buffer: &mut [u8]) {
    let mut unfinished = None;
    while let Some(read) = unfinished.take().or_else(|| queue.next()) {
        let (offset, part) = read.remainder();
        let outcome = read.source().file.read_at(&mut buffer[part], offset);
        unfinished = read.advance(outcome, buffer);
    }
}
