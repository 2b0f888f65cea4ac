//! Wake-ups for long polls and watchers, within this coordinator and between coordinators.
//!
//! A NOTIFY inside a transaction would serialise commits, so each is sent afterwards, and many
//! are merged into one. A wake-up may be lost; every waiter also polls.

use std::time::Duration;

use sqlx::postgres::PgListener;
use tokio::sync::{Notify, watch};
use tokio::time::{sleep, timeout};
use uuid::Uuid;

use crate::database::{Pool, Pooling};

/// How long a waiter goes without looking, if no wake-up comes.
pub(crate) const POLL: Duration = Duration::from_secs(1);
/// The same for work, behind a pooler that has no session to listen in.
const POLL_WITHOUT_LISTEN: Duration = Duration::from_millis(200);
/// The least time between two NOTIFYs on one channel.
const MIN_INTERVAL: Duration = Duration::from_millis(25);
/// After this long, a connection may have gone silent for good.
const IDLE_TIMEOUT: Duration = Duration::from_secs(10);

pub(crate) struct Signals {
    /// A job may have become claimable.
    pub work: Signal,
    /// A job's state, progress or log has changed.
    pub change: Signal,
    /// Lets this coordinator ignore its own NOTIFYs.
    sender: String,
}

pub(crate) struct Signal {
    channel: &'static str,
    local: watch::Sender<()>,
    unsent: Notify,
}

impl Signal {
    fn new(channel: &'static str) -> Self {
        Self {
            channel,
            local: watch::Sender::new(()),
            unsent: Notify::new(),
        }
    }

    /// Call this after the commit.
    pub(crate) fn raise(&self) {
        self.local.send_replace(());
        self.unsent.notify_one();
    }

    /// Subscribe before looking, and no wake-up can fall between the look and the wait.
    pub(crate) fn subscribe(&self) -> watch::Receiver<()> {
        self.local.subscribe()
    }

    async fn announce(&self, pool: &Pool, sender: &str) {
        loop {
            self.unsent.notified().await;
            let notify = sqlx::query(sql!("notify")).bind(self.channel).bind(sender);
            if let Ok(Err(error)) = timeout(IDLE_TIMEOUT, notify.execute(pool)).await {
                tracing::debug!("cannot notify other coordinators: {error}");
            }
            sleep(MIN_INTERVAL).await;
        }
    }
}

impl Signals {
    pub(crate) fn new() -> Self {
        Self {
            work: Signal::new("kiln_work"),
            change: Signal::new("kiln_change"),
            sender: Uuid::now_v7().to_string(),
        }
    }

    /// Exchanges wake-ups with the other coordinators, for ever.
    pub(crate) async fn relay(&self, pool: &Pool) {
        let receive = async {
            loop {
                if pool.pooling == Pooling::Transaction {
                    sleep(POLL_WITHOUT_LISTEN).await;
                    self.work.local.send_replace(());
                } else {
                    let Err(error) = self.listen(pool).await;
                    tracing::debug!("cannot hear other coordinators: {error}");
                    sleep(POLL).await;
                }
            }
        };
        tokio::join!(
            receive,
            self.work.announce(pool, &self.sender),
            self.change.announce(pool, &self.sender),
        );
    }

    async fn listen(&self, pool: &Pool) -> sqlx::Result<std::convert::Infallible> {
        let signals = [&self.work, &self.change];
        let mut listener = PgListener::connect_with(&pool.connections).await?;
        listener
            .listen_all(signals.map(|signal| signal.channel))
            .await?;
        loop {
            let Ok(message) = timeout(IDLE_TIMEOUT, listener.recv()).await else {
                let probe = timeout(IDLE_TIMEOUT, sqlx::raw_sql("").execute(&mut listener)).await;
                probe.map_err(|_| sqlx::Error::PoolTimedOut)??;
                continue;
            };
            let message = message?;
            for signal in signals {
                if message.channel() == signal.channel && message.payload() != self.sender {
                    signal.local.send_replace(());
                }
            }
        }
    }
}
