//! Secrets cross a network in clear only by choice. The network here is a namespace of the test's own.

use std::io::Read;
use std::net::TcpListener;
use std::process::Command;
use std::{env, fs, thread};

use kiln::stack::Postgres;
use kiln_client::{Client, Connector};
use rustix::process::Signal;

use crate::rig::*;

const ADDRESS: &str = "192.0.2.1";
const INSIDE: &str = "KILN_TEST_OWN_NETWORK";
/// As `ip link set lo up` and `ip address add`, which a machine may lack.
const SET_UP_AND_RUN: &str = "import fcntl, os, socket, struct, sys
SIOCSIFFLAGS, SIOCSIFADDR, IFF_UP, link = 0x8914, 0x8916, 1, socket.socket()
fcntl.ioctl(link, SIOCSIFFLAGS, struct.pack('16sH22x', b'lo', IFF_UP))
address = socket.inet_aton(sys.argv[1])
fcntl.ioctl(link, SIOCSIFADDR, struct.pack('16sH2x4s16x', b'lo:1', socket.AF_INET, address))
os.execv(sys.argv[2], sys.argv[2:])";

/// Starts the calling test again where `ADDRESS` is this machine's, and nothing else is in reach.
async fn in_own_network(test: impl AsyncFnOnce()) {
    if env::var_os(INSIDE).is_some() {
        return test().await;
    }
    let mut command = Command::new("unshare");
    command
        .args(["--map-root-user", "--net"])
        .arg(installed("python3"))
        .args(["-c", SET_UP_AND_RUN, ADDRESS])
        .arg(env::current_exe().unwrap())
        .args(["--exact", thread::current().name().unwrap()])
        .env(INSIDE, "1");
    let run = Process::spawn(&mut command).finish().await;
    assert!(run.status == Some(0), "{}{}", run.stdout, run.stderr);
    assert_contains(run.stdout, " 1 passed");
}

#[tokio::test]
async fn no_client_or_worker_sends_its_token_in_clear_unless_that_is_allowed() {
    in_own_network(async || {
        let farm = Farm::start().await;
        let listener = TcpListener::bind((ADDRESS, 0)).unwrap();
        let bare = listener.local_addr().unwrap();
        for command in ["jobs list", "worker", "dashboard"] {
            let refused = farm.run(&format!("{command} --server http://{bare}")).await;
            refused.fails(2, &["unencrypted", "--allow-plaintext"]);
        }
        let refusal = Client::lazy(&format!("http://{bare}"), &farm.token).err();
        assert_contains(refusal.unwrap(), "unencrypted");
        for example in ["curl.sh", "grpcurl.sh"] {
            let mut command = farm.launch(&in_repository("examples/api").join(example), "model");
            let refused = Process::spawn(command.env("KILN_SERVER", format!("http://{bare}")));
            refused.finish().await.fails(2, &["KILN_ALLOW_PLAINTEXT"]);
        }

        let authority = Authority::named("ca");
        farm.write("ca.pem", authority.pem());
        let _client = farm.spawn(&format!("jobs list --server {bare} --ca-cert ca.pem"));
        let mut start = [0; 2];
        listener.accept().unwrap().0.read_exact(&mut start).unwrap();
        assert_eq!(start, [0x16, 3], "the first to arrive is no TLS handshake");

        let database = Farm::database_flag(&farm);
        let mut server = farm.spawn(&format!(
            "server --listen {ADDRESS}:0 --allow-plaintext {database}"
        ));
        let url = server.says("listening on ").await;
        let bare = url.strip_prefix("http://").unwrap();
        let refused = farm
            .run(&format!("jobs list --server {bare} --ca-cert ca.pem"))
            .await;
        refused.fails(3, &["--allow-plaintext"]);
        let _worker = farm
            .worker(&format!("--server {bare} --allow-plaintext"))
            .await;
        let client = Connector::default().with_plaintext(true);
        let client = client.connect(&url, &farm.token).await.unwrap();
        assert_eq!(client.workers().await.unwrap().len(), 1);
    })
    .await;
}

#[tokio::test]
async fn commands_reach_a_kiln_up_that_listens_off_loopback() {
    in_own_network(async || {
        let sandbox = Sandbox::new().await;
        let mut up = sandbox.spawn(&format!("up --listen {ADDRESS}:0 --allow-plaintext"));
        up.says("listening on ").await;
        sandbox.write("job.toml", "[noop]");
        sandbox.run("submit job.toml").await.ok();
        up.signal(Signal::TERM);
        up.finish().await.ok();
    })
    .await;
}

#[tokio::test]
async fn a_remote_postgres_is_verified_by_default() {
    in_own_network(async || {
        let (sandbox, authority) = (Sandbox::new().await, Authority::named("ca"));
        let files = ["postgres/cert.pem", "postgres/key.pem"].map(|file| sandbox.path(file));
        authority.issue(ADDRESS, &files);
        sandbox.write("ca.pem", authority.pem());
        sandbox.write(
            "postgres/remote.conf",
            "local all all password\nhost all all all password\n",
        );
        let (folder, password) = (sandbox.path("postgres"), sandbox.database_password());
        let (listen, rules) = (
            format!("listen_addresses={ADDRESS}"),
            format!(
                "hba_file={}",
                fs::canonicalize(folder.join("remote.conf"))
                    .unwrap()
                    .display()
            ),
        );
        let start = async |tls: &str| {
            let keys = ["ssl_cert_file=../cert.pem", "ssl_key_file=../key.pem"];
            let settings = [listen.as_str(), &rules, tls, keys[0], keys[1]];
            let started = Postgres::start_with(&sandbox.programs, &folder, 5432, &settings);
            started.await.unwrap()
        };
        let migrate = async |query: &str| {
            let url = format!("postgres://kiln:{password}@{ADDRESS}/postgres{query}");
            sandbox.run(&format!("migrate --database-url {url}")).await
        };

        let without_tls = start("ssl=off").await;
        migrate("")
            .await
            .fails(3, &["does not support TLS", "sslmode=disable"]);
        migrate("?sslmode=disable").await.ok();
        drop(without_tls);
        let _with_tls = start("ssl=on").await;
        migrate("")
            .await
            .fails(3, &["certificate", "sslrootcert=FILE"]);
        migrate("?sslrootcert=ca.pem").await.ok();
    })
    .await;
}
