//! Ports for servers that stop and start again at one address.

use std::net::TcpListener;
use std::process;
use std::sync::atomic::{AtomicU32, Ordering};

/// A free loopback port that no other test gets. It is below those that the kernel hands out.
pub fn free_port() -> u16 {
    static TAKEN: AtomicU32 = AtomicU32::new(0);
    // Some tests run in a second process, which starts elsewhere.
    let start = process::id() * 997;
    let next = |_| 12_000 + ((start + TAKEN.fetch_add(1, Ordering::Relaxed)) % 20_000) as u16;
    let free = |&port: &u16| TcpListener::bind(("127.0.0.1", port)).is_ok();
    (0..1000).map(next).find(free).unwrap()
}
