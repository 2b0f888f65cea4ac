//! Connections that are kept for one busy statement. A pool hands its connections out in turn, so
//! under load each of them would plan that statement, and fault in the pages that it touches.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use tokio::sync::Semaphore;

use super::Pool;

/// How long a lane counts on connections that are on their way back to its pool.
const RETURN_PATIENCE: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub(crate) struct Lane {
    pub(super) own: Pool,
    shared: Pool,
    free: Arc<Semaphore>,
    had_room_at: Arc<Mutex<Instant>>,
}

impl Lane {
    pub(super) fn new(own: Pool, shared: Pool) -> Self {
        let free = Arc::new(Semaphore::new(
            own.connections.options().get_max_connections() as usize,
        ));
        Self {
            own,
            shared,
            free,
            had_room_at: Arc::new(Mutex::new(Instant::now())),
        }
    }

    /// Runs `work` on one of the lane's connections or, while all are in use, on the shared pool.
    pub(crate) async fn run<'a, F: Future>(
        &'a self,
        work: impl FnOnce(&'a Pool) -> F,
    ) -> F::Output {
        match self.free.try_acquire() {
            Ok(_turn) if !self.is_stuck() => work(&self.own).await,
            _ => work(&self.shared).await,
        }
    }

    /// The last thing that sqlx does with a returned connection is a ping with no time limit. One
    /// that goes silent just then keeps its place, which may be the lane's only one.
    fn is_stuck(&self) -> bool {
        let own = &self.own.connections;
        let mut had_room_at = self
            .had_room_at
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        if own.num_idle() > 0 || own.size() < own.options().get_max_connections() {
            *had_room_at = Instant::now();
        }
        had_room_at.elapsed() > RETURN_PATIENCE
    }
}

#[cfg(test)]
mod tests {
    use sqlx::postgres::PgConnectOptions;
    use tokio::net::TcpListener;

    use super::super::Pooling;
    use super::*;

    #[tokio::test]
    async fn work_goes_to_the_shared_pool_while_a_silent_connection_fills_the_lane() {
        let silent = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let port = silent.local_addr().unwrap().port();
        let host = PgConnectOptions::new_without_pgpass()
            .host("127.0.0.1")
            .port(port);
        let pool = || Pool::new(&host, Pooling::Session, 1, Duration::from_secs(3600));
        let lane = Lane::new(pool(), pool());
        let own = &lane.own;
        let uses_own = || lane.run(|pool| std::future::ready(std::ptr::eq(pool, own)));
        assert!(uses_own().await);

        let holder = tokio::spawn(own.connections.acquire());
        let _connection = silent.accept().await.unwrap();
        tokio::time::sleep(RETURN_PATIENCE * 2).await;
        assert!(!uses_own().await);

        holder.abort();
        assert!(holder.await.unwrap_err().is_cancelled());
        assert!(uses_own().await);
    }
}
