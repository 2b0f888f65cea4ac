//! The farm under test: two coordinators and four workers, with a proxy on every link.

use std::cell::RefCell;
use std::time::Duration;

use kiln::stack::Postgres;
use kiln_client::Client;
use rustix::process::Signal;
use sqlx::PgPool;
use tokio::sync::Mutex;

use super::checker::BlobFiles;
use super::evidence::Evidence;
use super::history;
use crate::rig::*;

pub(crate) const COORDINATORS: usize = 2;
pub(crate) const WORKERS: usize = 4;
pub(crate) const LEASE: Duration = Duration::from_secs(2);

/// A process, and the proxy that it calls out through. A fault holds the lock while it lasts.
pub(crate) struct Node {
    pub process: Mutex<Option<Process>>,
    pub link: Proxy,
    command: String,
}

/// Fields drop in order, so the farm's folder goes last.
pub(crate) struct Cluster {
    pub workers: Vec<Node>,
    pub coordinators: Vec<Node>,
    pub postgres: Mutex<Option<Postgres>>,
    pub client: Client,
    pub client_link: Proxy,
    pub sql: PgPool,
    pub evidence: Evidence,
    urls: RefCell<[Option<String>; COORDINATORS]>,
    pub farm: Farm,
}

pub(crate) fn worker_name(index: usize) -> String {
    format!("worker-{index}")
}

impl Cluster {
    pub(crate) async fn start() -> Self {
        Self::on(Farm::start().await, None).await
    }

    pub(crate) async fn on(mut farm: Farm, standby: Option<&Standby>) -> Self {
        farm.server = None;
        let sql = farm.sql();
        history::record_ends(&sql).await;

        let (mut coordinators, mut workers) = (Vec::new(), Vec::new());
        for _ in 0..COORDINATORS {
            let (link, database) = farm.database_proxy().await;
            let database = standby.map_or(database.clone(), |it| it.added_to(&database));
            let flags = format!("--store home/store --lease {}s", LEASE.as_secs());
            let command = format!("server {database} --listen 127.0.0.1:0 {flags}");
            coordinators.push(Node::new(link, command));
        }
        for name in (0..WORKERS).map(worker_name) {
            let link = Proxy::to(Vec::new()).await;
            let command = format!(
                "worker --server {} --worker-name {name} --labels name={name} \
                 --work-dir work/{name} --slots 12 --grace 100ms",
                link.url()
            );
            workers.push(Node::new(link, command));
        }
        let client_link = Proxy::to(Vec::new()).await;
        let client = Client::lazy(&client_link.url(), &farm.token).unwrap();
        let cluster = Self {
            workers,
            coordinators,
            postgres: Mutex::new(farm.postgres.take()),
            client: client.with_retry_timeout(PATIENCE),
            client_link,
            sql,
            evidence: Evidence::default(),
            urls: RefCell::default(),
            farm,
        };
        for (index, node) in cluster.coordinators.iter().enumerate() {
            *node.process.lock().await = Some(cluster.start_coordinator(index).await);
        }
        for (index, node) in cluster.workers.iter().enumerate() {
            *node.process.lock().await = Some(cluster.start_worker(index).await);
        }
        cluster
    }

    /// The proxies in front of the coordinators.
    pub(crate) fn front_links(&self) -> impl Iterator<Item = &Proxy> {
        let of_workers = self.workers.iter().map(|node| &node.link);
        of_workers.chain([&self.client_link])
    }

    /// A coordinator refuses to start without its database or store, so it is tried again, as a
    /// supervisor would.
    pub(crate) async fn start_coordinator(&self, index: usize) -> Process {
        let (process, url) = eventually("a coordinator starts", async || {
            let mut process = self.farm.spawn(&self.coordinators[index].command);
            let url = process.says_unless_it_exits("listening on ").await?;
            Some((process, url))
        })
        .await;
        self.route(index, Some(url));
        process
    }

    pub(crate) fn route(&self, coordinator: usize, url: Option<String>) {
        let mut urls = self.urls.borrow_mut();
        urls[coordinator] = url;
        for link in self.front_links() {
            link.redirect(urls.iter().flatten().cloned().map(Upstream::Url).collect());
        }
    }

    pub(crate) async fn start_worker(&self, index: usize) -> Process {
        let mut process = self.farm.spawn(&self.workers[index].command);
        process.says("ready for jobs").await;
        process
    }

    /// Ends a process, and keeps the evidence in its log. It must not have exited by itself.
    pub(crate) async fn end(&self, process: Option<Process>, signal: Signal) {
        let process = process.unwrap();
        process.signal(signal);
        let Finished { status, stderr, .. } = process.finish().await;
        let expected = (signal != Signal::KILL).then_some(0);
        assert_eq!(status, expected, "{:?}", stderr.lines().last());
        self.evidence.read_log(&stderr);
    }

    pub(crate) async fn blob_files(&self) -> BlobFiles {
        history::blob_files(&self.sql, &self.farm.path("home/store")).await
    }

    pub(crate) async fn stop(&self) {
        for node in self.workers.iter().chain(&self.coordinators) {
            let process = node.process.lock().await.take();
            self.end(process, Signal::TERM).await;
        }
        self.sql.close().await;
        self.postgres.lock().await.take();
    }
}

impl Node {
    fn new(link: Proxy, command: String) -> Self {
        Self {
            process: Mutex::default(),
            link,
            command,
        }
    }
}
