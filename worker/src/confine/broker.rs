//! The broker does for a confined program what Landlock could allow only by allowing too much.
//!
//! | The program asks for | It gets |
//! | --- | --- |
//! | A file in `/dev/shm`, as `shm_open` and `sem_open` do | One in a folder of its job's own |
//! | A local socket's name, or a connection to one | That, in the folders that it may write |
//! | With GPUs, a file in `/proc/self` | That, in every one of its processes |
//!
//! A mount namespace would do the first, but containers and many desktops allow none. The broker
//! acts on its own copy of each argument, and hands the program a descriptor. Every other call goes
//! on to Landlock, and its path is noted for the message of a failure.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, mpsc};
use std::{io, panic, thread};

use rustix::fs::{AtFlags, Mode, OFlags, ResolveFlags};
use rustix::net::{AddressFamily, SocketAddrUnix, SocketFlags, SocketType};

use super::Confinement;
use super::denials::{Access, Accesses};
use super::notify::{Answer, Call, Listener, until_nul};

/// What a system call does. The numbers are the places of its paths among its arguments.
#[derive(Clone, Copy)]
enum Request {
    /// Its flags follow the path.
    Open(usize),
    Link(usize, usize),
    Unlink(usize),
    MakeFolder(usize),
    Execute,
    Bind,
    Connect,
}

const REQUESTS: &[(i64, Request)] = &[
    (libc::SYS_openat, Request::Open(1)),
    (libc::SYS_linkat, Request::Link(1, 3)),
    (libc::SYS_unlinkat, Request::Unlink(1)),
    (libc::SYS_mkdirat, Request::MakeFolder(1)),
    (libc::SYS_execve, Request::Execute),
    (libc::SYS_bind, Request::Bind),
    (libc::SYS_connect, Request::Connect),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_open, Request::Open(0)),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_link, Request::Link(0, 1)),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_unlink, Request::Unlink(0)),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_mkdir, Request::MakeFolder(0)),
];

/// For one run of a program.
#[derive(Debug)]
pub(crate) struct Broker {
    /// Only the broker writes it, so it holds no links.
    shared_memory: File,
    has_gpus: bool,
    was_needed: AtomicBool,
    accesses: Accesses,
}

fn denied() -> io::Error {
    io::Error::from_raw_os_error(libc::EACCES)
}

impl Broker {
    pub(crate) const SHARED_MEMORY: &str = "/dev/shm";
    /// The start of the names there that are the worker's own links, and no shared memory.
    pub(crate) const LINK_PREFIX: &str = "kiln-tmp-";

    /// `shared_memory` is an empty folder that the program may not touch.
    pub(crate) fn new(shared_memory: &Path, has_gpus: bool) -> io::Result<Arc<Self>> {
        Ok(Arc::new(Self {
            shared_memory: File::open(shared_memory)?,
            has_gpus,
            was_needed: AtomicBool::new(has_gpus),
            accesses: Accesses::default(),
        }))
    }

    /// Whether the program would have fared otherwise without it.
    pub(crate) fn was_needed(&self) -> bool {
        self.was_needed.load(Relaxed)
    }

    /// The paths that the program wanted and `confinement` does not allow, the latest first.
    pub(crate) fn denied(&self, confinement: &Confinement) -> Vec<String> {
        self.accesses.denied(confinement)
    }

    /// Serves all that `start` starts, until the last of it has ended. `start` is told whether that
    /// can be done, which it cannot where something else already listens to this process's calls.
    pub(super) fn serve<T: Send>(
        self: &Arc<Self>,
        confinement: Confinement,
        start: impl FnOnce(bool) -> io::Result<T> + Send,
    ) -> io::Result<T> {
        let (broker, (hand_over, installed)) = (self.clone(), mpsc::channel());
        thread::Builder::new().spawn(move || {
            if let Ok(listener) = installed.recv() {
                Arc::new(Session {
                    broker,
                    confinement,
                    listener,
                })
                .run();
            }
        })?;
        let bound = move || {
            let calls = Vec::from_iter(REQUESTS.iter().map(|(number, _)| *number));
            let listener = Listener::install(&calls);
            start(listener.is_ok_and(|listener| hand_over.send(listener).is_ok()))
        };
        thread::scope(|scope| {
            let thread = thread::Builder::new().spawn_scoped(scope, bound)?;
            (thread.join()).unwrap_or_else(|cause| panic::resume_unwind(cause))
        })
    }
}

struct Session {
    broker: Arc<Broker>,
    confinement: Confinement,
    listener: Listener,
}

impl Session {
    fn run(self: Arc<Self>) {
        while let Some(call) = self.listener.next() {
            let request = REQUESTS.iter().find(|(number, _)| *number == call.number);
            let answer = match request.map(|(_, request)| *request) {
                Some(Request::Connect) => {
                    // It may wait for a server that is itself waiting for an answer.
                    let session = self.clone();
                    let connect = move || {
                        let connected = session.connect(call);
                        session.listener.answer(call, Answer::Return(connected));
                    };
                    match thread::Builder::new().spawn(connect) {
                        Ok(_) => continue,
                        Err(error) => Answer::Return(Err(error)),
                    }
                }
                Some(Request::Bind) => self.bind(call),
                request => (request.and_then(|request| self.serve_file(call, request)))
                    .map_or(Answer::Proceed, Answer::Return),
            };
            self.listener.answer(call, answer);
        }
    }

    /// Comes after the arguments have been read, and before they are acted on.
    fn begin(&self, call: Call) -> io::Result<()> {
        self.broker.was_needed.store(true, Relaxed);
        self.listener.confirm(call)
    }

    /// Nothing, for a call that is left to the kernel.
    fn serve_file(&self, call: Call, request: Request) -> Option<io::Result<i64>> {
        let folder = &self.broker.shared_memory;
        let note = |argument, access| {
            self.broker.accesses.note(call.path(argument).ok()?, access);
            None
        };
        let done = |work: &dyn Fn() -> rustix::io::Result<()>| {
            Some(self.begin(call).and_then(|()| Ok(work()?)).map(|()| 0))
        };
        match request {
            Request::Open(path) => self.open(call, path),
            Request::Link(from, to) => {
                let (from, to) = (call.path(from).ok()?, call.path(to).ok()?);
                let (from, to) = shared_name(&from).zip(shared_name(&to))?;
                done(&|| rustix::fs::linkat(folder, from, folder, to, AtFlags::empty()))
            }
            Request::Unlink(path) => {
                let path = call.path(path).ok()?;
                let name = shared_name(&path)?;
                done(&|| rustix::fs::unlinkat(folder, name, AtFlags::empty()))
            }
            Request::MakeFolder(path) => note(path, Access::Create),
            Request::Execute => note(0, Access::Execute),
            Request::Bind | Request::Connect => Some(Err(denied())),
        }
    }

    fn open(&self, call: Call, argument: usize) -> Option<io::Result<i64>> {
        let (path, given) = (
            call.path(argument).ok()?,
            call.arguments[argument + 1] as u32,
        );
        let flags = OFlags::from_bits_retain(given);
        if flags.contains(OFlags::PATH) {
            return None;
        }
        let usual = OFlags::RWMODE | OFlags::CREATE | OFlags::EXCL | OFlags::TRUNC | OFlags::APPEND;
        let own_flags = flags & usual | OFlags::CLOEXEC | OFlags::NOFOLLOW;
        let writes = flags.intersects(OFlags::WRONLY | OFlags::RDWR | OFlags::TRUNC);
        let opened = if let Some(name) = shared_name(&path) {
            let (folder, mode) = (&self.broker.shared_memory, Mode::RUSR | Mode::WUSR);
            (self.begin(call)).and_then(|()| Ok(rustix::fs::openat(folder, name, own_flags, mode)?))
        } else if let Ok(name) = path.strip_prefix("/proc/self")
            && self.broker.has_gpus
            && (!writes || name.ends_with("comm"))
        {
            Ok(self.open_own(call, name, own_flags).ok()?)
        } else {
            let access = if writes { Access::Write } else { Access::Read };
            self.broker.accesses.note(path, access);
            return None;
        };
        let give = |file: OwnedFd| {
            self.listener
                .give(call, file.as_fd(), None, given.cast_signed())
        };
        Some(opened.and_then(give))
    }

    /// CUDA reads its process's maps and names its threads, and Landlock can allow that only for
    /// the first process.
    fn open_own(&self, call: Call, name: &Path, flags: OFlags) -> io::Result<OwnedFd> {
        let thread = procfs::process::Process::new(call.thread.cast_signed());
        let process = thread
            .and_then(|it| it.status())
            .map_err(io::Error::other)?
            .tgid;
        let folder = File::open(format!("/proc/{process}"))?;
        self.begin(call)?;
        let inside = ResolveFlags::BENEATH | ResolveFlags::NO_SYMLINKS;
        Ok(rustix::fs::openat2(
            folder,
            name,
            flags - OFlags::CREATE,
            Mode::empty(),
            inside,
        )?)
    }

    /// A name outside the file system could be one that another program trusts, so only CUDA,
    /// which needs one, may take it.
    fn bind(&self, call: Call) -> Answer {
        let bind = |path: PathBuf| {
            self.begin(call)?;
            let flags = SocketFlags::CLOEXEC;
            let socket =
                rustix::net::socket_with(AddressFamily::UNIX, SocketType::STREAM, flags, None)?;
            let address = SocketAddrUnix::new(path)?;
            let bound = self
                .confinement
                .run(|| rustix::net::bind(&socket, &address));
            bound.map_err(|_| denied())??;
            self.replace_socket(call, socket)
        };
        match socket_path(call) {
            Err(_) if self.broker.has_gpus => Answer::Proceed,
            path => Answer::Return(path.and_then(bind)),
        }
    }

    fn connect(&self, call: Call) -> io::Result<i64> {
        let path = socket_path(call)?;
        let found = rustix::fs::open(path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?;
        // Through the descriptor, the socket that is checked is the one that is reached.
        let found_path = format!("/proc/self/fd/{}", found.as_raw_fd());
        let place = fs::read_link(&found_path)?;
        if !self
            .confinement
            .writable_places()
            .any(|it| place.starts_with(it))
        {
            return Err(denied());
        }
        self.begin(call)?;
        self.replace_socket(call, UnixStream::connect(found_path)?.into())
    }

    /// The program's socket gives way to this one, which takes its flags.
    fn replace_socket(&self, call: Call, socket: OwnedFd) -> io::Result<i64> {
        let number = call.arguments[0] as u32;
        let facts = fs::read_to_string(call.in_proc(&format!("fdinfo/{number}")))?;
        let flags = facts.lines().find_map(|line| line.strip_prefix("flags:"));
        let flags = flags.and_then(|octal| i32::from_str_radix(octal.trim(), 8).ok());
        let flags = flags.ok_or_else(denied)?;
        rustix::io::ioctl_fionbio(&socket, flags & libc::O_NONBLOCK != 0)?;
        self.listener
            .give(call, socket.as_fd(), Some(number), flags)
            .map(|_| 0)
    }
}

fn shared_name(path: &Path) -> Option<&OsStr> {
    let is_inside = path.parent() == Some(Path::new(Broker::SHARED_MEMORY));
    let is_link = |name: &OsStr| name.to_string_lossy().starts_with(Broker::LINK_PREFIX);
    path.file_name().filter(|name| is_inside && !is_link(name))
}

/// The absolute path in a call's address. Any other kind of address is denied.
fn socket_path(call: Call) -> io::Result<PathBuf> {
    let length = (call.arguments[2] as u32 as usize).min(size_of::<libc::sockaddr_un>());
    let family = (libc::AF_UNIX as u16).to_ne_bytes();
    let path = call.bytes(1, length)?.strip_prefix(&family).map(until_nul);
    let path = path
        .filter(|path| !path.as_os_str().is_empty())
        .ok_or_else(denied)?;
    Ok(fs::read_link(call.in_proc("cwd"))?.join(path))
}
