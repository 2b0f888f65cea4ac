//! Ports for servers that stop and start again at one address.

use std::iter;
use std::net::{TcpListener, UdpSocket};
use std::ops::Range;
use std::sync::Mutex;

/// Below those that the kernel hands out.
const PORTS: Range<u16> = 12_000..32_000;

/// A free loopback TCP port that no other test gets, in any process, until this process ends.
///
/// The UDP port of the same number is the reservation: only one socket can hold it, and it is not
/// in the way of a TCP server.
pub(crate) fn free_port() -> u16 {
    static RESERVATIONS: Mutex<Vec<UdpSocket>> = Mutex::new(Vec::new());
    let reserve = |port| {
        let reservation = UdpSocket::bind(("127.0.0.1", port)).ok()?;
        TcpListener::bind(("127.0.0.1", port)).ok()?;
        RESERVATIONS.lock().unwrap().push(reservation);
        Some(port)
    };
    let candidates = iter::repeat_with(|| fastrand::u16(PORTS));
    candidates.take(1000).find_map(reserve).unwrap()
}
