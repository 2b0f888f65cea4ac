//! An open table, and the way that its rows take.

use std::fs::File;
use std::sync::Arc;
use std::{fmt, io};

use rustix::fs::{Advice, fadvise};

use crate::batch::Batch;
use crate::layout::Layout;
use crate::page_cache::{self, PageCache};
use crate::plan::Plan;
use crate::pool::Queue;
use crate::row_cache::RowCache;
use crate::rows::Reply;
use crate::source::Source;
use crate::{Engine, Error, Gather, NpyFile, Pool, Result, Rows, Stats};

/// How a table uses the page cache.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Mode {
    /// Copies the rows that it holds, and reads the rest directly.
    #[default]
    Auto,
    /// Reads every row from the device, and leaves the cache as it is.
    Direct,
    /// Copies the rows that it holds, and reads the rest through it, so that they stay there.
    Cached,
}

/// How a table's reads are made.
#[derive(Clone, Debug)]
pub struct Route {
    pub engine: Engine,
    /// Set if reads use `O_DIRECT`.
    pub direct_alignment: Option<u64>,
    /// Why this is less than was asked for.
    pub fallback: Option<String>,
    /// Why a ring's buffers are not registered, which costs a little processor time.
    pub unregistered: Option<String>,
}

impl Route {
    /// What served a request: `mmap` if the page cache held it all, else the engine.
    pub fn served_by(&self, stats: &Stats) -> String {
        match (stats.cached_rows, stats.requests) {
            (0, _) => self.engine.to_string(),
            (_, 0) => "mmap".to_owned(),
            _ => format!("mmap+{}", self.engine),
        }
    }
}

impl fmt::Display for Route {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.direct_alignment {
            Some(bytes) => write!(f, "{} with O_DIRECT, aligned to {bytes} bytes", self.engine)?,
            None => write!(f, "{} through the page cache", self.engine)?,
        }
        if let Some(reason) = &self.fallback {
            write!(f, ", because {reason}")?;
        }
        match &self.unregistered {
            Some(reason) => write!(f, ", with unregistered buffers, because {reason}"),
            None => Ok(()),
        }
    }
}

/// Clones are cheap, and any number of tasks may gather at once.
#[derive(Clone)]
pub struct Table(Arc<Open>);

struct Open {
    pool: Pool,
    queue: Arc<Queue>,
    source: Arc<Source>,
    page_cache: Option<PageCache>,
    row_cache: Option<Arc<RowCache>>,
    layout: Layout,
    route: Route,
}

impl Table {
    pub fn new(pool: &Pool, npy: NpyFile, mode: Mode) -> Result<Self> {
        Self::with_row_cache(pool, npy, mode, 0)
    }

    /// Keeps the rows that are read most often, in about so many bytes.
    pub fn with_row_cache(pool: &Pool, npy: NpyFile, mode: Mode, bytes: u64) -> Result<Self> {
        let layout = Layout::of(&npy)?;
        let row_cache = RowCache::new(&npy.file, (layout.rows, layout.row_bytes), bytes);
        let row_cache = row_cache.map_err(Error::Start)?.map(Arc::new);
        // Read-ahead would only evict useful pages. It does no other harm, so this may fail.
        let _ = fadvise(&npy.file, 0, None, Advice::Random);
        // A file that cannot be mapped is read.
        let page_cache =
            (mode != Mode::Direct).then(|| PageCache::new(&npy.file, layout.clone()).ok());
        let (source, mut fallback) = source_for(npy.file, &npy.name, mode);

        let mut engine = pool.options().engine;
        if engine == Engine::IoUring && fallback.is_none() {
            fallback = pool.io_uring_refusal();
        }
        if fallback.is_some() {
            engine = Engine::Pread;
        }
        let unstarted = |error: &io::Error| Error::Start(io::Error::other(error.to_string()));
        let running = pool.start(engine).map_err(unstarted)?;
        let route = Route {
            engine,
            direct_alignment: Some(source.alignment).filter(|&bytes| bytes > 1),
            fallback,
            unregistered: (running.unregistered.as_ref())
                .map(|error| format!("they cannot be locked ({error}); raise `ulimit -l`")),
        };
        Ok(Self(Arc::new(Open {
            pool: pool.clone(),
            queue: running.queue.clone(),
            source: Arc::new(source),
            page_cache: page_cache.flatten(),
            row_cache,
            layout,
            route,
        })))
    }

    pub fn row_bytes(&self) -> usize {
        self.0.layout.row_bytes
    }

    pub fn route(&self) -> &Route {
        &self.0.route
    }

    /// Starts reading the rows at these indices, which may be of any integer type. They may
    /// repeat, and negative ones count from the end.
    pub fn gather<I: Copy + TryInto<i128>>(&self, indices: &[I]) -> Gather {
        let mut rows = Vec::with_capacity(indices.len());
        for (position, &index) in (0..).zip(indices) {
            match (self.0.layout).row(index.try_into().unwrap_or(i128::MAX), position) {
                Ok(row) => rows.push(row),
                Err(error) => {
                    let (reply, gather) = Gather::new();
                    let _ = reply.send(Err(error));
                    return gather;
                }
            }
        }
        self.gather_rows(rows)
    }

    /// The rows must exist.
    pub(crate) fn gather_rows(&self, rows: Vec<u64>) -> Gather {
        let ((reply, gather), open) = (Gather::new(), self.0.clone());
        self.0.pool.spawn(move || open.serve(&rows, reply));
        gather
    }
}

impl Open {
    fn serve(&self, rows: &[u64], reply: Reply) {
        if reply.is_closed() {
            return;
        }
        let mut memory = match self
            .pool
            .free_list()
            .for_rows(rows.len(), self.layout.row_bytes)
        {
            Ok(memory) => memory,
            Err(error) => return drop(reply.send(Err(error))),
        };
        let mut stats = Stats {
            rows: rows.len() as u64,
            ..Stats::default()
        };
        if memory.is_empty() {
            return drop(reply.send(Ok(Rows { memory, stats })));
        }
        let mut wanted = match &self.page_cache {
            Some(cache) => cache.serve(rows, &mut memory),
            None => page_cache::all_of(rows),
        };
        stats.cached_rows = (rows.len() - wanted.len()) as u64;
        if stats.cached_rows == 0 {
            memory.fault_in();
        }
        let row_cache = self.row_cache.clone().and_then(|cache| {
            let version = cache.serve(&mut wanted, &mut memory)?;
            Some((cache, version))
        });
        stats.hot_rows = stats.rows - stats.cached_rows - wanted.len() as u64;
        let rows = Rows { memory, stats };
        if wanted.is_empty() {
            return drop(reply.send(Ok(rows)));
        }
        let (source, gap) = (self.source.clone(), self.pool.options().gap);
        let plan = Plan::new(self.layout.clone(), wanted, source.alignment, gap);
        self.queue
            .push(Batch::new(plan, source, row_cache, rows, reply));
    }
}

/// With the reason, if it should have been direct and is not.
fn source_for(file: File, name: &str, mode: Mode) -> (Source, Option<String>) {
    let refusal = match (mode != Mode::Cached).then(|| Source::direct(&file, name)) {
        Some(Ok(source)) => return (source, None),
        Some(Err(error)) => Some(format!("O_DIRECT is refused: {error}")),
        None => None,
    };
    (Source::buffered(file, name), refusal)
}
