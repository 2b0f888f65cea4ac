//! Simulated time, in whole picoseconds as in SystemC, and the resources that it is booked on.

use std::ops::{Add, AddAssign, Sub};

/// An instant or a duration. Arithmetic saturates, so an absurd input ends at [`Time::HORIZON`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Time(u64);

impl Time {
    pub(crate) const ZERO: Self = Self(0);
    pub(crate) const NANOSECOND: Self = Self(1000);
    /// About 50 days.
    pub(crate) const HORIZON: Self = Self(1 << 62);

    pub(crate) fn from_ns(ns: f64) -> Self {
        Self((ns * 1000.0 + 0.5) as u64)
    }

    pub(crate) fn ns(self) -> f64 {
        self.0 as f64 / 1000.0
    }
}

impl Add for Time {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

impl AddAssign for Time {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl Sub for Time {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }
}

/// The core clock.
#[derive(Clone, Copy)]
pub(crate) struct Clock {
    pub cycle: Time,
}

impl Clock {
    pub(crate) fn new(period_ns: f64) -> Self {
        let cycle = Time::from_ns(period_ns).max(Time(1));
        Self { cycle }
    }

    /// The edge at which a unit that started at the edge `start` is seen to have ended.
    pub(crate) fn edge_ending(self, start: Time, end: Time) -> Time {
        let edge = Time(end.0.div_ceil(self.cycle.0).saturating_mul(self.cycle.0));
        edge.max(start + self.cycle)
    }

    /// The end of an `st`, a `sync` or a `wait`, which pimsim-nn learns of just too late for an edge
    /// at the same instant.
    pub(crate) fn just_after(end: Time) -> Time {
        end + Time(1)
    }
}

/// A resource that serves one request at a time, first come, first served.
#[derive(Clone, Copy, Default)]
pub(crate) struct Port {
    pub free: Time,
}

impl Port {
    /// Holds the port for `duration`, from `now` or as soon after as it is free. Returns the end.
    pub(crate) fn book(&mut self, now: Time, duration: Time) -> Time {
        self.free = self.free.max(now) + duration;
        self.free
    }
}
