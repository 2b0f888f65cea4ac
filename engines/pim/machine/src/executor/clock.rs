//! Vector clocks, which record what each core knows the others to have done.

use super::Site;

/// For each of the program's cores, the latest of its epochs that is known to be over, or for the
/// clock's owner the current one. An epoch ends when a core lets another know how far it has come.
#[derive(Clone, Default)]
pub(crate) struct Clock(Vec<u64>);

/// Something that a core did, and when.
#[derive(Clone, Copy)]
pub(crate) struct Stamp {
    pub site: Site,
    /// The core's position in the program.
    pub owner: usize,
    epoch: u64,
}

impl Clock {
    pub(crate) fn new(owner: usize, cores: usize) -> Self {
        let mut clock = Self(vec![0; cores]);
        clock.tick(owner);
        clock
    }

    pub(crate) fn tick(&mut self, owner: usize) {
        self.0[owner] += 1;
    }

    /// Learns all that `other` knows.
    pub(crate) fn join(&mut self, other: &Self) {
        self.0.resize(self.0.len().max(other.0.len()), 0);
        for (own, other) in self.0.iter_mut().zip(&other.0) {
            *own = (*own).max(*other);
        }
    }

    pub(crate) fn stamp(&self, owner: usize, site: Site) -> Stamp {
        let epoch = self.0[owner];
        Stamp { site, owner, epoch }
    }

    /// Whether the program puts `earlier` before whatever this clock's owner does next.
    pub(crate) fn follows(&self, earlier: &Stamp) -> bool {
        self.0[earlier.owner] >= earlier.epoch
    }
}
