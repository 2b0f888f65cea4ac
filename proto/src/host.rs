//! Telling this machine from the network, which secrets cross only encrypted.

use std::net::IpAddr;

/// Whether a connection to this host, as a URL names it, stays on this machine. No name is looked
/// up, since the answer could differ when the connection is made.
pub fn is_local_host(host: &str) -> bool {
    match host.trim_matches(['[', ']']).parse::<IpAddr>() {
        Ok(address) => address.to_canonical().is_loopback() || address.is_unspecified(),
        Err(_) => host.eq_ignore_ascii_case("localhost"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_loopback_and_the_unspecified_address_are_local() {
        for host in "127.0.0.1 127.8.0.1 [::1] ::1 [::ffff:127.0.0.1] 0.0.0.0 LocalHost".split(' ')
        {
            assert!(is_local_host(host), "{host}");
        }
        for host in "192.0.2.1 [2001:db8::1] farm localhost.example 127.0.0.1.example ".split(' ') {
            assert!(!is_local_host(host), "{host}");
        }
    }
}
