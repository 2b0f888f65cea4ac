//! The threads, rings and buffers that all open tables share. Each engine starts when a table
//! first needs it, and stops when the pool and its tables have been dropped.

mod pread;
mod queue;
#[cfg(test)]
mod tests;
pub(crate) mod uring;

use std::num::NonZeroUsize;
use std::path::Path;
use std::sync::{Arc, OnceLock};
use std::{fmt, io, thread};

use crate::memory::FreeList;
use crate::{Error, Mode, NpyFile, Result, Table};
pub(crate) use queue::Queue;

/// What performs reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Engine {
    IoUring,
    Pread,
}

impl fmt::Display for Engine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::IoUring => "io_uring",
            Self::Pread => "pread",
        })
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Options {
    /// Default: io_uring, which gives way to pread where it cannot be used.
    pub engine: Engine,
    /// Each is a thread with 6 MiB of buffers. Default: one for every four cores, from 1 to 4.
    pub rings: NonZeroUsize,
    /// The pread engine's threads, and so its queue depth. Each has a buffer of 256 KiB.
    /// Default: 64.
    pub pread_threads: NonZeroUsize,
    /// The most unwanted bytes to read in order to save a request. The best value is the
    /// device's bytes per second over its requests per second. Default: 16 KiB.
    pub gap: u64,
    /// The most memory of dropped results to keep for later ones. Default: 512 MiB.
    pub spare_bytes: usize,
}

fn cores() -> usize {
    thread::available_parallelism().map_or(1, usize::from)
}

impl Default for Options {
    fn default() -> Self {
        let count = |count| NonZeroUsize::new(count).unwrap_or(NonZeroUsize::MIN);
        Self {
            engine: Engine::IoUring,
            rings: count((cores() / 4).min(4)),
            pread_threads: count(64),
            gap: 16 << 10,
            spare_bytes: 512 << 20,
        }
    }
}

/// Clones share everything.
#[derive(Clone)]
pub struct Pool(Arc<Shared>);

struct Shared {
    options: Options,
    /// Sorts indices and copies from the page cache, so that callers' executors do not.
    processors: rayon::ThreadPool,
    free_list: Arc<FreeList>,
    uring: OnceLock<io::Result<Running>>,
    pread: OnceLock<io::Result<Running>>,
}

/// An engine's threads, which leave when this is dropped.
pub(crate) struct Running {
    pub queue: Arc<Queue>,
    /// Why the kernel would not register the buffers.
    pub unregistered: Option<io::Error>,
}

impl Running {
    fn new() -> Self {
        Self {
            queue: Arc::default(),
            unregistered: None,
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.queue.close();
    }
}

impl Pool {
    pub fn new(options: Options) -> Result<Self> {
        let processors = rayon::ThreadPoolBuilder::new()
            .num_threads(cores().min(8))
            .thread_name(|_| "gather".to_owned())
            // Its request is answered with an error. Without a handler, rayon would abort.
            .panic_handler(drop)
            .build()
            .map_err(|error| Error::Start(io::Error::other(error)))?;
        Ok(Self(Arc::new(Shared {
            options,
            processors,
            free_list: FreeList::new(options.spare_bytes),
            uring: OnceLock::new(),
            pread: OnceLock::new(),
        })))
    }

    /// Reads the file's header, blocking.
    pub fn open(&self, path: &Path, mode: Mode) -> Result<Table> {
        Table::new(self, NpyFile::open(path)?, mode)
    }

    /// Why io_uring cannot be used here. This starts the rings if it can.
    pub fn io_uring_refusal(&self) -> Option<String> {
        let error = self.start(Engine::IoUring).err()?;
        Some(match error.kind() {
            io::ErrorKind::PermissionDenied => {
                "io_uring is forbidden, by a seccomp profile or by kernel.io_uring_disabled".into()
            }
            _ => format!("io_uring cannot be used: {error}"),
        })
    }

    pub(crate) fn options(&self) -> &Options {
        &self.0.options
    }

    pub(crate) fn free_list(&self) -> &Arc<FreeList> {
        &self.0.free_list
    }

    pub(crate) fn spawn(&self, work: impl FnOnce() + Send + 'static) {
        self.0.processors.spawn_fifo(work);
    }

    pub(crate) fn start(&self, engine: Engine) -> Result<&Running, &io::Error> {
        let Shared { options, .. } = &*self.0;
        match engine {
            Engine::IoUring => self.0.uring.get_or_init(|| uring::start(options.rings)),
            Engine::Pread => (self.0.pread).get_or_init(|| pread::start(options.pread_threads)),
        }
        .as_ref()
    }
}
