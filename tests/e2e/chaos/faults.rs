//! The faults. Each one is undone before it returns, and two of different kinds
//! can overlap.

use std::time::Duration;

use fastrand::Rng;
use rustix::fs::{CWD, RenameFlags, renameat_with};
use rustix::process::Signal;
use tokio::time::sleep;

use super::cluster::{COORDINATORS, Cluster, LEASE, WORKERS, worker_name};
use super::evidence::Effect;
use super::history;
use crate::rig::*;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Kind {
    KillWorker,
    PauseWorker,
    DrainWorker,
    StallWorker,
    BlackHoleWorker,
    KillCoordinator,
    KillAllCoordinators,
    PauseCoordinator,
    CrashPostgres,
    StallDatabase,
    BlackHoleDatabase,
    RemoveStore,
    CutConnections,
    LoseAnswers,
}

use Kind::*;

pub(crate) const KINDS: [Kind; 14] = [
    KillWorker,
    PauseWorker,
    DrainWorker,
    StallWorker,
    BlackHoleWorker,
    KillCoordinator,
    KillAllCoordinators,
    PauseCoordinator,
    CrashPostgres,
    StallDatabase,
    BlackHoleDatabase,
    RemoveStore,
    CutConnections,
    LoseAnswers,
];

impl Kind {
    /// The fault most likely to have this effect.
    pub(crate) fn causing(effect: Effect) -> Self {
        match effect {
            Effect::LeasesLost | Effect::StaleResultsOfTheStragglerRefused => KillWorker,
            Effect::JobsHandedBack => DrainWorker,
            Effect::JobsStoppedByTheirWorker
            | Effect::LateOutcomesOfWorkersRefused
            | Effect::ConnectionsStalled => StallWorker,
            Effect::SubmitsRepeatedAfterALostAnswer | Effect::ConnectionsCut => LoseAnswers,
            Effect::PostgresRecoveries => CrashPostgres,
            Effect::StoreErrors => RemoveStore,
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Fault {
    kind: Kind,
    worker: usize,
    coordinator: usize,
    delay: Duration,
    /// Always over a lease.
    length: Duration,
}

impl Fault {
    pub(crate) fn draw(kind: Kind, rng: &mut Rng) -> Self {
        Self {
            kind,
            worker: rng.usize(..WORKERS),
            coordinator: rng.usize(..COORDINATORS),
            delay: Duration::from_millis(rng.u64(..200)),
            length: LEASE.mul_f64(1.1 + rng.f64() / 2.0),
        }
    }

    pub(crate) async fn inject(self, cluster: &Cluster) {
        sleep(self.delay).await;
        match self.kind {
            KillWorker => self.replace_worker(cluster, Signal::KILL).await,
            DrainWorker => self.replace_worker(cluster, Signal::TERM).await,
            PauseWorker => {
                let process = cluster.workers[self.worker].process.lock().await;
                process.as_ref().unwrap().signal(Signal::STOP);
                self.outlast_leases(cluster).await;
                process.as_ref().unwrap().signal(Signal::CONT);
            }
            StallWorker => {
                let link = &cluster.workers[self.worker].link;
                cluster
                    .evidence
                    .add(Effect::ConnectionsStalled, link.stall());
                self.outlast_leases(cluster).await;
                link.resume();
            }
            BlackHoleWorker => black_hole(cluster, &cluster.workers[self.worker].link),
            KillCoordinator => replace_coordinator(cluster, self.coordinator, self.delay).await,
            KillAllCoordinators => {
                let each = |index| replace_coordinator(cluster, index, self.length);
                futures::future::join_all((0..COORDINATORS).map(each)).await;
            }
            PauseCoordinator => {
                let process = cluster.coordinators[self.coordinator].process.lock().await;
                process.as_ref().unwrap().signal(Signal::STOP);
                sleep(self.length).await;
                process.as_ref().unwrap().signal(Signal::CONT);
            }
            CrashPostgres => {
                let mut postgres = cluster.postgres.lock().await;
                cluster.farm.crash_postgres(postgres.take().unwrap());
                sleep(self.length / 2).await;
                *postgres = Some(cluster.farm.start_postgres().await);
                let log = cluster.farm.read("postgres/log");
                cluster.evidence.read_log(&log);
            }
            StallDatabase => {
                let link = &cluster.coordinators[self.coordinator].link;
                cluster
                    .evidence
                    .add(Effect::ConnectionsStalled, link.stall());
                sleep(self.length).await;
                link.resume();
            }
            BlackHoleDatabase => black_hole(cluster, &cluster.coordinators[self.coordinator].link),
            RemoveStore => self.remove_store(cluster).await,
            CutConnections => {
                let of_coordinators = || cluster.coordinators.iter().map(|node| &node.link);
                for _ in 0..5 {
                    cut(cluster, cluster.front_links().chain(of_coordinators()));
                    sleep(self.length / 10).await;
                }
            }
            LoseAnswers => {
                let links = cluster.front_links();
                let held = links.map(Proxy::hold_answers).sum();
                cluster.evidence.add(Effect::ConnectionsStalled, held);
                sleep(self.length / 3).await;
                cut(cluster, cluster.front_links());
            }
        }
    }

    async fn replace_worker(self, cluster: &Cluster, signal: Signal) {
        let mut process = cluster.workers[self.worker].process.lock().await;
        cluster.end(process.take(), signal).await;
        *process = Some(cluster.start_worker(self.worker).await);
    }

    /// Waits until the worker's jobs have been taken from it. An overlapping fault may let it run
    /// again, and then this ends when it is next idle.
    async fn outlast_leases(self, cluster: &Cluster) {
        sleep(self.length).await;
        let name = worker_name(self.worker);
        until(&format!("{name} has lost its jobs"), async || {
            matches!(history::running_on(&cluster.sql, &name).await, Ok(0))
        })
        .await;
    }

    /// Puts a file in the store's place, so that every use of it fails, even for root.
    async fn remove_store(self, cluster: &Cluster) {
        let store = cluster.farm.path("home/store");
        let other = cluster.farm.write("home/not-the-store", "");
        let swap = || renameat_with(CWD, &store, CWD, &other, RenameFlags::EXCHANGE).unwrap();
        swap();
        sleep(self.length).await;
        swap();
    }
}

async fn replace_coordinator(cluster: &Cluster, index: usize, absence: Duration) {
    let mut process = cluster.coordinators[index].process.lock().await;
    cluster.end(process.take(), Signal::KILL).await;
    cluster.route(index, None);
    sleep(absence).await;
    *process = Some(cluster.start_coordinator(index).await);
}

fn black_hole(cluster: &Cluster, link: &Proxy) {
    let hit = link.black_hole();
    cluster.evidence.add(Effect::ConnectionsStalled, hit);
}

fn cut<'a>(cluster: &Cluster, links: impl Iterator<Item = &'a Proxy>) {
    let hit = links.map(Proxy::cut).sum();
    cluster.evidence.add(Effect::ConnectionsCut, hit);
}
