//! Which rows a benchmark asks for.

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use rand_distr::Zipf;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Distribution {
    Uniform,
    /// With exponent 1, and the popular rows scattered over the table.
    Zipf,
}

impl Distribution {
    /// The table has at least one row.
    pub(super) fn draw(self, random: &mut Xoshiro256PlusPlus, rows: u64) -> u64 {
        match self {
            Self::Uniform => random.random_range(0..rows),
            Self::Zipf => {
                let ranks = Zipf::new(rows as f64, 1.0).expect("there is a row");
                Xoshiro256PlusPlus::seed_from_u64(random.sample(ranks) as u64).random_range(0..rows)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_most_popular_rows_follow_the_harmonic_series() {
        let (mut random, mut shares) = (Xoshiro256PlusPlus::seed_from_u64(1), vec![0.0; 10_000]);
        for _ in 0..200_000 {
            shares[Distribution::Zipf.draw(&mut random, 10_000) as usize] += 1.0 / 200_000.0;
        }
        shares.sort_by(|a, b| f64::total_cmp(b, a));
        let harmonic: f64 = (1..=10_000).map(|rank| 1.0 / f64::from(rank)).sum();
        for (rank, share) in (1..=5).zip(shares) {
            let ratio = share * f64::from(rank) * harmonic;
            assert!((ratio - 1.0).abs() < 0.05, "rank {rank}: {ratio}");
        }
    }
}
