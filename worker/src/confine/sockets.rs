//! The seccomp filter that keeps a confined program from reaching anyone through a socket.
//!
//! CUDA does not start unless it can listen on a local socket. So those that need a connection may
//! be made, and it is connecting and accepting that are denied. A program that has a broker is left
//! to that, which connects it to its own sockets alone.

use std::collections::BTreeMap;
use std::{env, io};

use seccompiler::SeccompCmpOp::{MaskedEq, Ne};
use seccompiler::{BpfProgram, SeccompAction, SeccompFilter, SeccompRule};
use seccompiler::{SeccompCmpArgLen::Dword, SeccompCondition};

/// Set in the types that can send without a connection, `SOCK_DGRAM` and `SOCK_RAW`.
const CONNECTIONLESS: u64 = 2;

pub(crate) struct Filter(BpfProgram);

impl Filter {
    pub(crate) fn new(has_broker: bool) -> Result<Self, seccompiler::Error> {
        let when = |argument, test, value| {
            SeccompRule::new(vec![SeccompCondition::new(argument, Dword, test, value)?])
        };
        let far_reaching = vec![
            when(0, Ne, libc::AF_UNIX as u64)?,
            when(1, MaskedEq(CONNECTIONLESS), CONNECTIONLESS)?,
        ];
        let mut denied = BTreeMap::from([
            (libc::SYS_socket, far_reaching.clone()),
            (libc::SYS_socketpair, far_reaching),
            // A ring could do all of that without the system calls.
            (libc::SYS_io_uring_setup, Vec::new()),
        ]);
        if has_broker {
            // With a listener of its own, it could answer in the broker's place.
            let listener = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER;
            denied.insert(
                libc::SYS_seccomp,
                vec![when(1, MaskedEq(listener), listener)?],
            );
        } else {
            let calls = [libc::SYS_connect, libc::SYS_accept, libc::SYS_accept4];
            denied.extend(calls.map(|call| (call, Vec::new())));
        }
        let filter = SeccompFilter::new(
            denied,
            SeccompAction::Allow,
            SeccompAction::Errno(libc::EACCES.cast_unsigned()),
            env::consts::ARCH.try_into()?,
        )?;
        Ok(Self(filter.try_into()?))
    }

    pub(crate) fn apply(&self) -> Result<(), seccompiler::Error> {
        seccompiler::apply_filter(&self.0)
    }
}

/// Binds this thread, and all that it starts.
pub(crate) fn deny() -> io::Result<()> {
    let denied = Filter::new(false).and_then(|filter| filter.apply());
    denied.map_err(|error| io::Error::other(format!("seccomp cannot be used: {error}")))
}

#[cfg(test)]
mod tests {
    use std::io::ErrorKind::PermissionDenied;
    use std::net::{TcpListener, TcpStream, UdpSocket};
    use std::os::unix::net::{UnixDatagram, UnixListener, UnixStream};

    use crate::confine::Confinement;
    use crate::tools::Toolbox;

    #[test]
    fn confined_work_reaches_nobody_and_its_caller_still_does() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("socket");
        let local = UnixListener::bind(&path).unwrap();
        let _waiting = UnixStream::connect(&path).unwrap();
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let refusals = || {
            [
                TcpStream::connect(listener.local_addr().unwrap()).err(),
                UdpSocket::bind("127.0.0.1:0").err(),
                UnixStream::connect(&path).err(),
                UnixDatagram::unbound().err(),
                UnixDatagram::pair().err(),
                local.accept().err(),
            ]
            .map(|error| error.map(|error| error.kind()))
        };
        let confinement = Confinement::new(&Toolbox::default()).writing(folder.path());
        assert_eq!(
            confinement.run(refusals).unwrap(),
            [Some(PermissionDenied); 6]
        );
        assert_eq!(refusals(), [None; 6]);

        let as_cuda_does = || UnixListener::bind(folder.path().join("own"));
        confinement.run(as_cuda_does).unwrap().unwrap();
    }
}
