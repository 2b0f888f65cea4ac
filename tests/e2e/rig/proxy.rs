//! A loopback proxy that can cut, stall and swallow the connections that pass through it. With
//! several upstreams it is also a load balancer.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{future, io};

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream, UnixStream};
use tokio::sync::watch;
use tokio_util::either::Either;
use tokio_util::task::AbortOnDropHandle;

/// How long a server takes to notice that a black-holed client has gone.
const LINGER: Duration = Duration::from_secs(20);

#[derive(Clone)]
pub(crate) enum Upstream {
    Url(String),
    Socket(PathBuf),
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Flow {
    #[default]
    Open,
    Stalled,
    /// Requests arrive, and their answers do not.
    OneWay,
    BlackHole,
    Cut,
}

pub(crate) struct Proxy {
    pub address: SocketAddr,
    state: Arc<Mutex<State>>,
    _accepting: AbortOnDropHandle<()>,
}

#[derive(Default)]
struct State {
    upstreams: Vec<Upstream>,
    connections: Vec<watch::Sender<Flow>>,
    for_newcomers: Flow,
}

impl Proxy {
    pub(crate) async fn to(upstreams: Vec<Upstream>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let state = Arc::new(Mutex::new(State {
            upstreams,
            ..State::default()
        }));
        Self {
            address: listener.local_addr().unwrap(),
            _accepting: AbortOnDropHandle::new(tokio::spawn(accept(listener, state.clone()))),
            state,
        }
    }

    pub(crate) fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    pub(crate) fn redirect(&self, upstreams: Vec<Upstream>) {
        self.state.lock().unwrap().upstreams = upstreams;
    }

    /// Closes every connection. Like the faults below, it returns how many it hit.
    pub(crate) fn cut(&self) -> usize {
        self.change(Flow::Cut, Flow::Open)
    }

    /// Holds all traffic, on new connections too, until [`Self::resume`] delivers it late.
    pub(crate) fn stall(&self) -> usize {
        self.change(Flow::Stalled, Flow::Stalled)
    }

    pub(crate) fn resume(&self) {
        self.change(Flow::Open, Flow::Open);
    }

    /// Delivers requests and holds their answers, for a [`Self::cut`] to lose.
    pub(crate) fn hold_answers(&self) -> usize {
        self.change(Flow::OneWay, Flow::Open)
    }

    /// Silences today's connections for good without closing them, as a firewall that has
    /// forgotten them does. New ones work.
    pub(crate) fn black_hole(&self) -> usize {
        self.change(Flow::BlackHole, Flow::Open)
    }

    fn change(&self, existing: Flow, for_newcomers: Flow) -> usize {
        let mut state = self.state.lock().unwrap();
        state.for_newcomers = for_newcomers;
        state.connections.retain(|flow| flow.send(existing).is_ok());
        let hit = state.connections.len();
        if matches!(existing, Flow::Cut | Flow::BlackHole) {
            state.connections.clear();
        }
        hit
    }
}

async fn accept(listener: TcpListener, state: Arc<Mutex<State>>) {
    // Dropping the set closes every connection.
    let mut relays = tokio::task::JoinSet::new();
    for turn in 0_usize.. {
        let (client, _) = listener.accept().await.unwrap();
        let mut state = state.lock().unwrap();
        let (sender, flow) = watch::channel(state.for_newcomers);
        state.connections.push(sender);
        let mut upstreams = state.upstreams.clone();
        let first = (turn + usize::from(listener.local_addr().unwrap().port()) / 2)
            .checked_rem(upstreams.len());
        upstreams.rotate_left(first.unwrap_or(0));
        while relays.try_join_next().is_some() {}
        relays.spawn(relay(client, upstreams, flow));
    }
}

async fn connect(upstreams: Vec<Upstream>) -> io::Result<Either<TcpStream, UnixStream>> {
    for upstream in upstreams {
        match upstream {
            Upstream::Url(url) => {
                if let Ok(stream) = TcpStream::connect(url.trim_start_matches("http://")).await {
                    stream.set_nodelay(true)?;
                    return Ok(Either::Left(stream));
                }
            }
            Upstream::Socket(path) => return UnixStream::connect(path).await.map(Either::Right),
        }
    }
    Err(io::ErrorKind::ConnectionRefused.into())
}

async fn relay(
    client: TcpStream,
    upstreams: Vec<Upstream>,
    flow: watch::Receiver<Flow>,
) -> io::Result<()> {
    client.set_nodelay(true)?;
    let (from_server, to_server) = tokio::io::split(connect(upstreams).await?);
    let (from_client, to_client) = client.into_split();
    let in_black_hole = || *flow.borrow() == Flow::BlackHole;
    let (mut to_server, mut to_client) = (to_server, to_client);
    let requests = async {
        forward(from_client, &mut to_server, flow.clone(), &[Flow::Stalled]).await;
        if in_black_hole() {
            tokio::time::sleep(LINGER).await;
        }
    };
    let answers = async {
        let held = [Flow::Stalled, Flow::OneWay];
        forward(from_server, &mut to_client, flow.clone(), &held).await;
        if in_black_hole() {
            future::pending::<()>().await;
        }
    };
    let mut cut = flow.clone();
    tokio::select! {
        true = async { cut.wait_for(|&flow| flow == Flow::Cut).await.is_ok() } => {}
        () = requests => {}
        () = answers => {}
    }
    Ok(())
}

/// Copies until either end closes. News of that is held up like any other.
async fn forward(
    mut from: impl AsyncRead + Unpin,
    to: &mut (impl AsyncWrite + Unpin),
    mut flow: watch::Receiver<Flow>,
    held_while: &[Flow],
) {
    let mut buffer = vec![0; 64 << 10];
    loop {
        let length = from.read(&mut buffer).await.unwrap_or(0);
        let moving = flow.wait_for(|flow| !held_while.contains(flow)).await;
        let alive = match moving.map(|flow| *flow) {
            _ if length == 0 => false,
            Ok(Flow::BlackHole) => true,
            Ok(Flow::Cut) | Err(_) => false,
            Ok(_) => to.write_all(&buffer[..length]).await.is_ok(),
        };
        if !alive {
            return;
        }
    }
}
