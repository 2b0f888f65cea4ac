//! Seccomp filters, which make the kernel refuse a call as a container's profile would.

use std::collections::BTreeMap;
use std::{env, panic, thread};

use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule,
};

#[derive(Clone, Copy, Debug)]
pub(crate) enum Denial {
    IoUring,
    /// As when the limit on locked memory is low.
    Registration,
    DirectIo,
    /// As from a failing disk, past the header.
    Reads,
}

/// Runs `test` on a thread that is denied the call, as is every thread that it starts.
pub(crate) fn denying<T: Send>(denial: Denial, test: impl FnOnce() -> T + Send) -> T {
    let when = |argument, comparison, value| {
        let condition = SeccompCondition::new(argument, SeccompCmpArgLen::Dword, comparison, value);
        vec![SeccompRule::new(vec![condition.unwrap()]).unwrap()]
    };
    let direct = libc::O_DIRECT as u64;
    let (call, rules, errno) = match denial {
        Denial::IoUring => (libc::SYS_io_uring_setup, Vec::new(), libc::EPERM),
        Denial::Registration => (libc::SYS_io_uring_register, Vec::new(), libc::ENOMEM),
        Denial::DirectIo => {
            let rules = when(2, SeccompCmpOp::MaskedEq(direct), direct);
            (libc::SYS_openat, rules, libc::EINVAL)
        }
        Denial::Reads => (
            libc::SYS_pread64,
            when(3, SeccompCmpOp::Gt, 65536),
            libc::EIO,
        ),
    };
    let filter = SeccompFilter::new(
        BTreeMap::from([(call, rules)]),
        SeccompAction::Allow,
        SeccompAction::Errno(errno.cast_unsigned()),
        env::consts::ARCH.try_into().unwrap(),
    );
    let program = BpfProgram::try_from(filter.unwrap()).unwrap();
    let run = || {
        seccompiler::apply_filter(&program).unwrap();
        test()
    };
    thread::scope(|scope| scope.spawn(run).join())
        .unwrap_or_else(|panic| panic::resume_unwind(panic))
}
