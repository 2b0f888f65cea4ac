//! A coordinator's settings.

use std::time::Duration;

use bytesize::ByteSize;

use crate::{Identity, OidcConfig, RetentionPolicy, StoreConfig};

#[derive(Clone)]
pub struct Config {
    pub store: StoreConfig,
    /// Without it, the port is not encrypted.
    pub tls: Option<Identity>,
    /// Without it, people sign in with tokens alone.
    pub oidc: Option<OidcConfig>,
    /// How long a silent worker keeps its jobs. Shorter recovers sooner, and costs more heartbeats.
    pub lease: Duration,
    /// How long to go on serving, though not ready, so that a load balancer can react first.
    pub shutdown_delay: Duration,
    pub limits: ServerLimits,
    pub retention: RetentionPolicy,
    /// How often the farm applies `retention` by itself, if at all.
    pub gc_every: Option<Duration>,
}

#[derive(Clone, Copy, Debug)]
pub struct ServerLimits {
    pub max_blob: ByteSize,
    pub max_spec: ByteSize,
    /// For one step of one job.
    pub max_children: usize,
}
