//! End-to-end tests: real `kiln` processes, on a real Postgres, on loopback.
#![allow(clippy::unwrap_used)]

mod rig;

mod access;
mod artifacts;
mod bench_queue;
mod cache;
mod chaos;
mod commands;
mod corpus_extract;
mod dashboard;
mod deploy;
mod embedded;
mod failures;
mod fan_out;
mod full_disk;
mod gather;
mod job_files;
mod leases;
mod metrics;
mod ordinary_files;
mod other_clients;
mod outages;
mod pipeline;
mod pools;
mod readiness;
mod reconnecting;
mod rest;
mod retention;
mod s3;
mod scheduling;
mod settings;
mod sharing;
mod simulate;
mod stored_data;
mod submitting;
mod sweep;
mod telemetry;
mod tls;
mod trace;
mod tune;
mod versions;
mod worker_health;
