//! The io_uring engine. Nothing outside this module knows of tokio-uring, whose runtime cannot
//! leave its thread: each ring is a thread that takes reads from the shared queue.

pub(crate) mod baseline;
mod buffers;

use std::collections::HashMap;
use std::num::NonZeroUsize;
use std::rc::{Rc, Weak};
use std::sync::{Arc, mpsc};
use std::{io, thread};

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use tokio_uring::Runtime;
use tokio_uring::fs::File;

use super::{Queue, Running};
use crate::batch::Read;
use crate::source::Source;
use buffers::{Buffer, Buffers};

/// At least the number of buffers, so that the submission queue always has room.
const ENTRIES: u32 = 512;

/// Makes do with fewer rings if the system allows no more.
pub(crate) fn start(rings: NonZeroUsize) -> io::Result<Running> {
    let mut running = Running::new();
    running.unregistered = spawn_ring(running.queue.clone())?;
    for _ in 1..rings.get() {
        if let Ok(Some(refusal)) = spawn_ring(running.queue.clone()) {
            running.unregistered = Some(refusal);
        }
    }
    Ok(running)
}

fn runtime() -> io::Result<Runtime> {
    Runtime::new(tokio_uring::builder().entries(ENTRIES))
}

/// The kernel then does not interrupt the ring's thread for each completion. Linux 6.0 has this.
fn cooperative_runtime() -> io::Result<Runtime> {
    let mut ring = tokio_uring::uring_builder();
    ring.setup_coop_taskrun().setup_single_issuer();
    Runtime::new(tokio_uring::builder().entries(ENTRIES).uring_builder(&ring))
}

/// Returns once the ring works, with the reason if its buffers are not registered.
fn spawn_ring(queue: Arc<Queue>) -> io::Result<Option<io::Error>> {
    let (report, started) = mpsc::channel();
    let ring = move || {
        let serve = async {
            let (buffers, unregistered) = Buffers::new()?;
            let _ = report.send(Ok(unregistered));
            serve(&queue, buffers).await;
            Ok(())
        };
        let runtime = cooperative_runtime().or_else(|_| runtime());
        if let Err(error) = runtime.and_then(|runtime| runtime.block_on(serve)) {
            let _ = report.send(Err(error));
        }
    };
    let builder = thread::Builder::new().name("gather-ring".to_owned());
    builder.spawn(ring)?;
    started.recv().map_err(io::Error::other)?
}

/// Starts a read whenever a buffer is free, so the device's queue never drains between groups.
async fn serve(queue: &Queue, mut buffers: Buffers) {
    let (mut changes, mut files) = (queue.changes(), Files::default());
    let mut in_flight = FuturesUnordered::new();
    let mut unbuffered = None;
    loop {
        while let Some(read) = unbuffered.take().or_else(|| queue.try_next()) {
            let Some(buffer) = buffers.take(read.buffer_bytes()) else {
                unbuffered = Some(read);
                break;
            };
            in_flight.push(perform(files.get(read.source()), read, buffer));
        }
        if in_flight.is_empty() && queue.is_finished() {
            return;
        }
        tokio::select! {
            biased;
            Some(buffer) = in_flight.next() => buffers.give_back(buffer),
            _ = changes.changed(), if unbuffered.is_none() => {}
        }
    }
}

async fn perform(file: io::Result<Rc<File>>, read: Read, mut buffer: Buffer) -> Buffer {
    let file = match file {
        Ok(file) => file,
        Err(error) => {
            read.fail(error);
            return buffer;
        }
    };
    let mut unfinished = Some(read);
    while let Some(read) = unfinished {
        let (offset, part) = read.remainder();
        let outcome;
        (outcome, buffer) = buffer.read(&file, offset, part).await;
        unfinished = read.advance(outcome, &buffer);
    }
    buffer
}

/// tokio-uring must own the descriptors that it reads, so a ring has a duplicate of each source
/// for as long as it has reads of it in flight. Those reads keep the source's address taken.
#[derive(Default)]
struct Files(HashMap<*const Source, Weak<File>>);

impl Files {
    fn get(&mut self, source: &Arc<Source>) -> io::Result<Rc<File>> {
        if let Some(file) = self.0.get(&Arc::as_ptr(source)).and_then(Weak::upgrade) {
            return Ok(file);
        }
        self.0.retain(|_, file| file.strong_count() > 0);
        let file = Rc::new(File::from_std(source.file.try_clone()?));
        self.0.insert(Arc::as_ptr(source), Rc::downgrade(&file));
        Ok(file)
    }
}
