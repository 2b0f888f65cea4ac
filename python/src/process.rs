//! What has threads of its own. A fork copies such a value but not its threads, and may copy its
//! locks while they are held. So in a child it is neither used nor dropped.

use std::process;
use std::sync::{Mutex, PoisonError};

use pyo3::Python;

use crate::errors::Result;

pub(crate) struct OfProcess<T> {
    owner: u32,
    value: Option<T>,
}

impl<T> OfProcess<T> {
    pub(crate) fn new(value: T) -> Self {
        Self {
            owner: process::id(),
            value: Some(value),
        }
    }

    /// None after a fork.
    pub(crate) fn get(&self) -> Option<&T> {
        self.value.as_ref().filter(|_| self.owner == process::id())
    }
}

impl<T> Drop for OfProcess<T> {
    fn drop(&mut self) {
        if self.get().is_none() {
            std::mem::forget(self.value.take());
        }
    }
}

/// A value that each process makes when it first needs it.
pub(crate) struct PerProcess<T>(Mutex<Option<OfProcess<T>>>);

impl<T: Clone> PerProcess<T> {
    pub(crate) const fn new() -> Self {
        Self(Mutex::new(None))
    }

    /// Holding the interpreter keeps other threads from forking while the lock is taken.
    pub(crate) fn get(&self, _: Python<'_>, make: impl FnOnce() -> Result<T>) -> Result<T> {
        let mut slot = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(value) = slot.as_ref().and_then(OfProcess::get) {
            return Ok(value.clone());
        }
        let value = make()?;
        *slot = Some(OfProcess::new(value.clone()));
        Ok(value)
    }
}
