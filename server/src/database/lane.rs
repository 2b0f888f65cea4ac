//! Connections that are kept for one busy statement. A pool hands its connections out in turn, so
//! under load each of them would plan that statement, and fault in the pages that it touches.

use std::sync::Arc;

use tokio::sync::Semaphore;

use super::Pool;

#[derive(Clone)]
pub(crate) struct Lane {
    pub(super) own: Pool,
    shared: Pool,
    free: Arc<Semaphore>,
}

impl Lane {
    pub(super) fn new(own: Pool, shared: Pool) -> Self {
        let free = Arc::new(Semaphore::new(
            own.connections.options().get_max_connections() as usize,
        ));
        Self { own, shared, free }
    }

    /// Runs `work` on one of the lane's connections or, while all are in use, on the shared pool.
    pub(crate) async fn run<'a, F: Future>(
        &'a self,
        work: impl FnOnce(&'a Pool) -> F,
    ) -> F::Output {
        match self.free.try_acquire() {
            Ok(_turn) => work(&self.own).await,
            Err(_) => work(&self.shared).await,
        }
    }
}
