//! Seccomp's user notifications: some of a program's system calls wait until this process has
//! answered them.
#![allow(unsafe_code)]

use std::ffi::OsStr;
use std::fs::File;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::{env, io, mem};

use seccompiler::{BpfProgram, SeccompAction, SeccompFilter, TargetArch};

/// `SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP`: the two sides take turns on one core, which is faster.
const SYNC_WAKE_UP: u64 = 1;

pub(super) struct Listener(OwnedFd);

/// A system call that waits for its answer.
#[derive(Clone, Copy)]
pub(super) struct Call {
    id: u64,
    pub thread: u32,
    pub number: i64,
    pub arguments: [u64; 6],
}

pub(super) enum Answer {
    /// The kernel does it as usual. The caller can still change what its arguments point to, so
    /// this must never stand for a check.
    Proceed,
    Return(io::Result<i64>),
}

fn checked(returned: impl Into<i64>) -> io::Result<i64> {
    match returned.into() {
        -1 => Err(io::Error::last_os_error()),
        value => Ok(value),
    }
}

impl Listener {
    /// Binds this thread and all that it starts, so another thread must do the answering.
    pub(super) fn install(calls: &[i64]) -> io::Result<Self> {
        let rules = calls.iter().map(|&call| (call, Vec::new())).collect();
        let architecture = TargetArch::try_from(env::consts::ARCH).map_err(io::Error::other)?;
        // The library has no such action, so another stands in for it.
        let filter = SeccompFilter::new(
            rules,
            SeccompAction::Allow,
            SeccompAction::Trace(0),
            architecture,
        );
        let mut program = filter
            .and_then(BpfProgram::try_from)
            .map_err(io::Error::other)?;
        for step in program
            .iter_mut()
            .filter(|step| step.k == libc::SECCOMP_RET_TRACE)
        {
            step.k = libc::SECCOMP_RET_USER_NOTIF;
        }
        let program = libc::sock_fprog {
            len: program.len() as u16,
            filter: program.as_mut_ptr().cast(),
        };
        let install = |flags: libc::c_ulong| {
            // SAFETY: the program outlives the call, and its steps have the kernel's layout.
            checked(unsafe {
                libc::syscall(
                    libc::SYS_seccomp,
                    libc::SECCOMP_SET_MODE_FILTER,
                    flags,
                    &program,
                )
            })
        };
        // SAFETY: it takes no pointer.
        checked(unsafe { libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) })?;
        // Before Linux 5.19, a signal can interrupt a call that is being answered.
        let flags = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER;
        let listener = install(flags | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV)
            .or_else(|_| install(flags))? as RawFd;
        // SAFETY: the descriptor is new, and the request takes no pointer. Linux knows it since 6.6.
        unsafe {
            libc::ioctl(listener, libc::SECCOMP_IOCTL_NOTIF_SET_FLAGS, SYNC_WAKE_UP);
            Ok(Self(OwnedFd::from_raw_fd(listener)))
        }
    }

    /// `argument` must have the type that `request` takes.
    unsafe fn request<T>(&self, request: libc::Ioctl, argument: &mut T) -> io::Result<i64> {
        // SAFETY: as the caller has promised.
        checked(unsafe { libc::ioctl(self.0.as_raw_fd(), request, &raw mut *argument) })
    }

    /// Nothing, once every process that it binds has ended.
    pub(super) fn next(&self) -> Option<Call> {
        loop {
            let mut ready = libc::pollfd {
                fd: self.0.as_raw_fd(),
                events: libc::POLLIN,
                revents: 0,
            };
            // SAFETY: there is one entry, as it is told. Zeros are a valid notice, and the kernel
            // asks for them.
            let mut notice: libc::seccomp_notif = unsafe {
                libc::poll(&mut ready, 1, -1);
                mem::zeroed()
            };
            if ready.revents & libc::POLLIN == 0 {
                match ready.revents {
                    0 => continue,
                    _ => return None,
                }
            }
            // SAFETY: it is this request's type. It fails if the caller has gone meanwhile.
            if unsafe { self.request(libc::SECCOMP_IOCTL_NOTIF_RECV, &mut notice) }.is_ok() {
                return Some(Call {
                    id: notice.id,
                    thread: notice.pid,
                    number: notice.data.nr.into(),
                    arguments: notice.data.args,
                });
            }
        }
    }

    /// Fails unless the caller still waits. If it does, its thread's id has not gone to another, and
    /// what has been read through that id was its own.
    pub(super) fn confirm(&self, mut call: Call) -> io::Result<()> {
        // SAFETY: it is this request's type.
        unsafe { self.request(libc::SECCOMP_IOCTL_NOTIF_ID_VALID, &mut call.id) }.map(drop)
    }

    /// Gives the caller a copy of `file`, in place of its descriptor `replaced` or else as a new one.
    pub(super) fn give(
        &self,
        call: Call,
        file: BorrowedFd,
        replaced: Option<u32>,
        flags: libc::c_int,
    ) -> io::Result<i64> {
        let mut gift = libc::seccomp_notif_addfd {
            id: call.id,
            flags: replaced.map_or(0, |_| libc::SECCOMP_ADDFD_FLAG_SETFD as u32),
            srcfd: file.as_raw_fd().cast_unsigned(),
            newfd: replaced.unwrap_or(0),
            newfd_flags: (flags & libc::O_CLOEXEC).cast_unsigned(),
        };
        // SAFETY: it is this request's type.
        unsafe { self.request(libc::SECCOMP_IOCTL_NOTIF_ADDFD, &mut gift) }
    }

    pub(super) fn answer(&self, call: Call, answer: Answer) {
        let (val, error, flags) = match answer {
            Answer::Proceed => (0, 0, libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32),
            Answer::Return(Ok(value)) => (value, 0, 0),
            Answer::Return(Err(error)) => (0, -error.raw_os_error().unwrap_or(libc::EACCES), 0),
        };
        let id = call.id;
        let mut response = libc::seccomp_notif_resp {
            id,
            val,
            error,
            flags,
        };
        // SAFETY: it is this request's type. It fails if the caller has gone meanwhile.
        let _ = unsafe { self.request(libc::SECCOMP_IOCTL_NOTIF_SEND, &mut response) };
    }
}

impl Call {
    /// Up to `most` bytes of the caller's memory, from where an argument points.
    pub(super) fn bytes(&self, argument: usize, most: usize) -> io::Result<Vec<u8>> {
        let (memory, mut bytes) = (File::open(self.in_proc("mem"))?, vec![0; most]);
        let length = memory.read_at(&mut bytes, self.arguments[argument])?;
        bytes.truncate(length);
        Ok(bytes)
    }

    pub(super) fn path(&self, argument: usize) -> io::Result<PathBuf> {
        Ok(until_nul(&self.bytes(argument, libc::PATH_MAX as usize)?))
    }

    pub(super) fn in_proc(&self, name: &str) -> PathBuf {
        format!("/proc/{}/{name}", self.thread).into()
    }
}

pub(super) fn until_nul(bytes: &[u8]) -> PathBuf {
    let text = bytes.split(|&byte| byte == 0).next();
    OsStr::from_bytes(text.unwrap_or_default()).into()
}
