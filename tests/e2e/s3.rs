//! A farm whose store is a real MinIO.

mod faults;
mod presigned;
mod slow;

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use kiln_client::Connector;
use rustix::process::Signal;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio_util::io::InspectReader;

use crate::rig::*;

const MIB: usize = 1 << 20;

pub(crate) async fn farm_on(minio: &Minio, flags: &str) -> Farm {
    Farm::with_flags(&format!("{} --s3-part-size 5MiB {flags}", minio.flags())).await
}

type Halves = (OwnedReadHalf, OwnedWriteHalf);

/// Opens an address, and gives `join` each connection to it together with a new one to MinIO.
async fn in_front_of(minio: &Minio, join: impl Fn(Halves, Halves) + Send + 'static) -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (inside, outside) = (minio.address().to_owned(), listener.local_addr().unwrap());
    tokio::spawn(async move {
        while let Ok((outer, _)) = listener.accept().await {
            let inner = TcpStream::connect(&inside).await.unwrap();
            join(outer.into_split(), inner.into_split());
        }
    });
    outside
}

/// A second address for MinIO, which counts the bytes that pass in either direction.
struct CountingProxy {
    flag: String,
    bytes: Arc<AtomicUsize>,
}

impl CountingProxy {
    async fn open(minio: &Minio) -> Self {
        let bytes = Arc::<AtomicUsize>::default();
        let count = bytes.clone();
        let address = in_front_of(minio, move |(from, to), (from_minio, to_minio)| {
            tokio::spawn(relay(from, to_minio, count.clone()));
            tokio::spawn(relay(from_minio, to, count.clone()));
        });
        let flag = format!("--s3-public-endpoint http://{}", address.await);
        Self { flag, bytes }
    }

    /// Whole MiB since the last look.
    fn passed(&self) -> usize {
        self.bytes.swap(0, Ordering::SeqCst) / MIB
    }
}

async fn relay(
    from: impl AsyncRead + Unpin,
    mut to: impl AsyncWrite + Unpin,
    count: Arc<AtomicUsize>,
) {
    let mut from = InspectReader::new(from, |bytes| {
        count.fetch_add(bytes.len(), Ordering::SeqCst);
    });
    let _ = tokio::io::copy(&mut from, &mut to).await;
}

#[tokio::test]
async fn large_files_go_straight_to_the_bucket_and_others_through_the_coordinator() {
    let minio = Minio::start().await;
    let proxy = CountingProxy::open(&minio).await;
    let farm = farm_on(&minio, &proxy.flag).await;
    let indirect = Connector::default().with_direct_transfers(false);
    let indirect = indirect.lazy(farm.client.address(), &farm.token).unwrap();

    // Empty, one message, one request, exactly two parts, and a third part of one byte.
    let sizes = [0, 1000, 3 * MIB, 10 * MIB, 10 * MIB + 1];
    for size in sizes {
        round_trip(&farm.client, &farm.sample("direct", size)).await;
        assert_eq!(proxy.passed(), 2 * (size / MIB));
        let file = farm.sample("indirect", size);
        round_trip(&indirect, &file).await;
        assert_eq!(proxy.passed(), 0);
        assert_eq!(farm.client.upload(&[file]).await.unwrap(), 0);
    }
    assert_eq!(minio.objects().await.len(), 2 * sizes.len() - 1);
    assert_eq!(minio.open_uploads().await, 0);
}

#[tokio::test]
async fn a_worker_stores_results_directly_and_no_secret_is_logged() {
    let minio = Minio::start().await;
    let proxy = CountingProxy::open(&minio).await;
    let mut farm = farm_on(&minio, &format!("{} --log debug", proxy.flag)).await;
    let worker = farm.worker("--log debug").await;
    let output = "result ".repeat(100_000);
    let job = farm
        .run_job(noop(|spec| spec.output = output.clone()))
        .await;
    farm.run(&format!("get {} --out out", job.id)).await.ok();
    assert!(farm.read("out/output.txt") == output);
    assert_eq!(proxy.passed(), 2 * output.len() / MIB);

    for process in [worker, farm.server.take().unwrap()] {
        process.signal(Signal::TERM);
        let log = process.finish().await.ok().stderr;
        assert_contains(&log, "DEBUG");
        for secret in ["X-Amz-Signature", Minio::SECRET_KEY, &farm.token] {
            assert!(!log.contains(secret), "{log}");
        }
    }
}

#[tokio::test]
async fn a_client_that_cannot_reach_the_bucket_goes_through_the_coordinator() {
    let minio = Minio::start().await;
    let nowhere = format!("--s3-public-endpoint http://127.0.0.1:{}", free_port());
    let farm = farm_on(&minio, &nowhere).await;
    let file = farm.sample("in", 6 * MIB);
    let put = farm.run("blob put in").await.ok();
    let get = farm
        .run(&format!("blob get {} --out back", put.stdout))
        .await
        .ok();
    assert_eq!(
        kiln_client::LocalBlob::read(&farm.path("back"))
            .unwrap()
            .blob,
        file.blob
    );
    for finished in [put, get] {
        assert_contains(&finished.stderr, "refused");
        assert_eq!(
            finished
                .stderr
                .matches("going through the coordinator")
                .count(),
            1
        );
        assert!(!finished.stderr.contains("X-Amz"), "{finished:#?}");
    }
    assert_eq!(minio.open_uploads().await, 0);
}

#[tokio::test]
async fn a_part_that_is_cut_off_is_sent_again_and_a_silent_bucket_is_given_up() {
    let minio = Minio::start().await;
    let proxy = Proxy::to(vec![Upstream::Url(minio.endpoint.clone())]).await;
    let farm = farm_on(&minio, &format!("--s3-public-endpoint {}", proxy.url())).await;

    farm.sample("cut", 6 * MIB);
    proxy.stall();
    let put = farm.spawn("blob put cut");
    until("both parts are on their way", async || proxy.stall() == 2).await;
    proxy.cut();
    assert_eq!(put.finish().await.ok().stderr, "");

    farm.sample("unheard", 6 * MIB);
    proxy.stall();
    let put = farm.run("blob put unheard").await.ok();
    assert_contains(
        put.stderr,
        "it does not answer; going through the coordinator",
    );
    assert_eq!(
        (minio.objects().await.len(), minio.open_uploads().await),
        (2, 0)
    );
}

#[tokio::test]
async fn a_bucket_behind_a_private_authority_works_from_a_settings_file() {
    let authority = Authority::named("store");
    let minio = Minio::with_tls(&authority).await;
    let farm = Farm::start().await;
    farm.write("etc/ca.pem", authority.pem());
    let settings = format!(
        "store = 's3://kiln/a/farm'\ns3_endpoint = '{}'\ns3_access_key = '{}'\ns3_secret_key = '{}'\n",
        minio.endpoint,
        Minio::ACCESS_KEY,
        Minio::SECRET_KEY
    );
    farm.write("etc/kiln.toml", &settings);
    let flags = "--config etc/kiln.toml --adopt-store";
    farm.spawn_server(flags)
        .finish()
        .await
        .fails(3, &["certificate"]);

    farm.write("etc/kiln.toml", settings + "s3_ca_cert = 'ca.pem'");
    let mut server = farm.spawn_server(flags);
    let url = server.says("listening on ").await;
    farm.sample("in", MIB);
    let put = farm
        .run(&format!("blob put in --server {url} --ca-cert etc/ca.pem"))
        .await;
    assert_eq!(put.ok().stderr, "");
    assert_eq!(minio.objects().await.len(), 1);
}
