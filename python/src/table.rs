//! A table's rows, as NumPy arrays that own the engine's memory.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use bytesize::ByteSize;
use kiln_gather::{Engine, Gather, Mode, NpyFile, Options, Pool, Rows, Stats};
use numpy::ndarray::ArrayViewMut1;
use numpy::{PyArray1, PyReadonlyArray1};
use pyo3::prelude::*;

use crate::errors::{Error, Result};
use crate::operation::Operation;
use crate::process::PerProcess;

/// How soon a read notices Ctrl-C.
const BETWEEN_SIGNAL_CHECKS: Duration = Duration::from_millis(50);

/// Tables with the default options share their threads and buffers.
static USUAL_POOL: PerProcess<Pool> = PerProcess::new();

#[pyclass(frozen, module = "kiln._native")]
pub(crate) struct Table {
    npy: NpyFile,
    mode: Mode,
    cache_bytes: u64,
    /// If they are not the usual ones.
    options: Option<Options>,
    open: PerProcess<Open>,
}

#[derive(Clone)]
struct Open {
    table: kiln_gather::Table,
    totals: Arc<Mutex<Stats>>,
}

#[derive(FromPyObject)]
enum Indices<'py> {
    Signed(PyReadonlyArray1<'py, i64>),
    Unsigned(PyReadonlyArray1<'py, u64>),
}

/// The base of an array.
#[pyclass(module = "kiln._native")]
struct Memory(Rows);

/// Becomes an array of bytes.
struct Bytes(Rows);

impl<'py> IntoPyObject<'py> for Bytes {
    type Target = PyArray1<u8>;
    type Output = Bound<'py, Self::Target>;
    type Error = PyErr;

    #[allow(unsafe_code)]
    fn into_pyobject(self, py: Python<'py>) -> PyResult<Self::Output> {
        let owner = Bound::new(py, Memory(self.0))?;
        let mut memory = owner.borrow_mut();
        let view = ArrayViewMut1::from(&mut *memory.0);
        // SAFETY: the array keeps `owner` alive, and nothing else reads, writes or moves its bytes.
        Ok(unsafe { PyArray1::borrow_from_array(&view, owner.clone().into_any()) })
    }
}

fn size(name: &str, text: &str) -> Result<u64> {
    let parsed = text.parse::<ByteSize>().map(|size| size.0);
    parsed.map_err(|_| {
        Error::bad_input(format!(
            "`{name}` is {text}; give bytes, or a size such as 512MiB"
        ))
    })
}

impl Table {
    fn open(&self, py: Python<'_>) -> Result<Open> {
        self.open.get(py, || {
            let pool = match self.options {
                Some(options) => Pool::new(options)?,
                None => USUAL_POOL.get(py, || Ok(Pool::new(Options::default())?))?,
            };
            let npy = self.npy.reopen()?;
            Ok(Open {
                table: kiln_gather::Table::with_row_cache(&pool, npy, self.mode, self.cache_bytes)?,
                totals: Arc::default(),
            })
        })
    }
}

impl Open {
    fn start(&self, indices: &Indices<'_>) -> PyResult<Gather> {
        Ok(match indices {
            Indices::Signed(indices) => self.table.gather(indices.as_slice()?),
            Indices::Unsigned(indices) => self.table.gather(indices.as_slice()?),
        })
    }

    fn count(&self, rows: Rows) -> Bytes {
        *self.totals.lock().unwrap_or_else(PoisonError::into_inner) += rows.stats;
        Bytes(rows)
    }
}

#[pymethods]
impl Table {
    #[new]
    fn new(
        py: Python<'_>,
        path: PathBuf,
        mode: &str,
        cache: &str,
        pread: bool,
        gap: Option<&str>,
    ) -> Result<Self> {
        let usual = Options::default();
        let options = Options {
            engine: if pread { Engine::Pread } else { usual.engine },
            gap: gap.map_or(Ok(usual.gap), |gap| size("gap", gap))?,
            ..usual
        };
        let table = Self {
            npy: NpyFile::open(&path)?,
            mode: match mode {
                "auto" => Mode::Auto,
                "direct" => Mode::Direct,
                "cached" => Mode::Cached,
                _ => {
                    return Err(Error::bad_input(format!(
                        "`mode` is {mode}; choose from auto, direct, cached"
                    )));
                }
            },
            cache_bytes: size("cache", cache)?,
            options: (pread || gap.is_some()).then_some(options),
            open: PerProcess::new(),
        };
        table.open(py)?;
        Ok(table)
    }

    /// A `.npy` header of the same type and shape.
    #[getter]
    fn header(&self) -> Vec<u8> {
        self.npy.header().to_bytes()
    }

    #[getter]
    fn engine(&self, py: Python<'_>) -> Result<String> {
        Ok(self.open(py)?.table.route().to_string())
    }

    fn totals(&self, py: Python<'_>) -> Result<[u64; 5]> {
        let open = self.open(py)?;
        let it = *open.totals.lock().unwrap_or_else(PoisonError::into_inner);
        Ok([
            it.rows,
            it.hot_rows,
            it.cached_rows,
            it.requests,
            it.bytes_read,
        ])
    }

    fn read(&self, py: Python<'_>, indices: Indices<'_>) -> PyResult<Bytes> {
        let open = self.open(py)?;
        let mut gather = open.start(&indices)?;
        loop {
            match py.detach(|| gather.wait_for(BETWEEN_SIGNAL_CHECKS)) {
                Some(rows) => return Ok(open.count(rows.map_err(Error::from)?)),
                None => py.check_signals()?,
            }
        }
    }

    fn read_async(&self, py: Python<'_>, indices: Indices<'_>) -> PyResult<Operation> {
        let open = self.open(py)?;
        let gather = open.start(&indices)?;
        Ok(Operation::waiting(async move |_| {
            Ok(open.count(gather.await?))
        }))
    }
}
