//! Work that runs on a thread of its own, without the interpreter's lock.

use std::panic::{self, AssertUnwindSafe};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread;

use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use tokio::runtime::Runtime;
use tokio_util::sync::CancellationToken;

use crate::errors::{Error, Result};
use crate::process::PerProcess;

/// What the main thread has. The compiler recurses over graphs.
const STACK_BYTES: usize = 8 << 20;

static RUNTIME: PerProcess<Arc<Runtime>> = PerProcess::new();

type Work = Box<dyn FnOnce(&Caller) -> Result<()> + Send>;

/// Once it has been started, it calls its callback with `("item", value)` for each result, and
/// then with `("end", None)` or `("error", exception)`.
#[pyclass(frozen, module = "kiln._native")]
pub(crate) struct Operation {
    work: Mutex<Option<Work>>,
    cancelled: CancellationToken,
}

/// The Python side, as the work sees it.
pub(crate) struct Caller {
    callback: Py<PyAny>,
    runtime: Arc<Runtime>,
    pub cancelled: CancellationToken,
}

#[pymethods]
impl Operation {
    fn start(&self, py: Python<'_>, callback: Py<PyAny>) -> Result<()> {
        let work = self
            .work
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .take();
        let work = work.ok_or_else(|| Error::crash("the operation has been started already"))?;
        let caller = Caller {
            callback,
            runtime: RUNTIME.get(py, || Ok(Arc::new(Runtime::new().map_err(Error::crash)?)))?,
            cancelled: self.cancelled.clone(),
        };
        let run = move || match panic::catch_unwind(AssertUnwindSafe(|| work(&caller))) {
            Ok(Ok(())) => caller.tell("end", ()),
            Ok(Err(error)) => caller.tell("error", error),
            Err(_) => caller.tell("error", Error::crash(BUG)),
        };
        let builder = thread::Builder::new().name("kiln".to_owned());
        let spawned = builder.stack_size(STACK_BYTES).spawn(run);
        spawned.map(drop).map_err(Error::crash)
    }

    /// The work stops at its next step.
    fn cancel(&self) {
        self.cancelled.cancel();
    }
}

const BUG: &str = "a bug in Kiln; please report it, with what it printed";

impl Operation {
    pub(crate) fn new(work: impl FnOnce(&Caller) -> Result<()> + Send + 'static) -> Self {
        Self {
            work: Mutex::new(Some(Box::new(work))),
            cancelled: CancellationToken::new(),
        }
    }

    /// Work with one result, that waits for the network or the disk. Cancelling drops it.
    pub(crate) fn waiting<T: for<'py> IntoPyObject<'py>>(
        work: impl AsyncFnOnce(&Caller) -> Result<T> + Send + 'static,
    ) -> Self {
        Self::streaming(async |caller| {
            caller.give(work(caller).await?);
            Ok(())
        })
    }

    /// The same for work that gives its results itself.
    pub(crate) fn streaming(
        work: impl AsyncFnOnce(&Caller) -> Result<()> + Send + 'static,
    ) -> Self {
        Self::new(|caller| {
            let done = caller.block_on(caller.cancelled.run_until_cancelled(work(caller)));
            done.unwrap_or(Ok(()))
        })
    }

    /// Work with one result, that computes. It has threads of its own, since a forked process
    /// lacks those of rayon's global pool.
    pub(crate) fn computing<T: for<'py> IntoPyObject<'py> + Send>(
        work: impl FnOnce(&Caller) -> Result<T> + Send + 'static,
    ) -> Self {
        Self::new(|caller| {
            let threads = rayon::ThreadPoolBuilder::new().stack_size(STACK_BYTES);
            let threads = threads.build().map_err(Error::crash)?;
            caller.give(threads.install(|| work(caller))?);
            Ok(())
        })
    }
}

impl Caller {
    pub(crate) fn block_on<T>(&self, work: impl Future<Output = T>) -> T {
        self.runtime.block_on(work)
    }

    pub(crate) fn give(&self, item: impl for<'py> IntoPyObject<'py>) {
        self.tell("item", item);
    }

    /// For work that does not wait, to call between its steps.
    pub(crate) fn go_on(&self) -> kiln_client::Result<()> {
        match self.cancelled.is_cancelled() {
            true => Err(kiln_client::Error::Failed("interrupted".into())),
            false => Ok(()),
        }
    }

    /// A callback fails if its event loop has closed, and then nobody waits any more.
    fn tell(&self, kind: &str, value: impl for<'py> IntoPyObject<'py>) {
        let call = |py: Python<'_>| self.callback.call1(py, (kind, value.into_py_any(py)?));
        if Python::try_attach(|py| call(py).is_ok()) != Some(true) {
            self.cancelled.cancel();
        }
    }
}
