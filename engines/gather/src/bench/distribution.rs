//! Which rows a benchmark asks for.

use std::f64::consts::LN_2;

use fastrand::Rng;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Distribution {
    Uniform,
    /// With exponent 1, and the popular rows scattered over the table.
    Zipf,
}

impl Distribution {
    pub(super) fn draw(self, random: &mut Rng, rows: u64) -> u64 {
        match self {
            Self::Uniform => random.u64(..rows),
            Self::Zipf => Rng::with_seed(zipf_rank(random, rows)).u64(..rows),
        }
    }
}

/// A log-uniform draw gives rank k the weight ln(1 + 1/k), which rejection corrects to 1/k.
fn zipf_rank(random: &mut Rng, ranks: u64) -> u64 {
    loop {
        let rank = (ranks as f64 + 1.0).powf(random.f64()).floor();
        if random.f64() * rank * rank.recip().ln_1p() <= LN_2 {
            return rank as u64;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranks_follow_the_harmonic_series() {
        let (mut random, mut counts) = (Rng::with_seed(1), [0.0; 10]);
        for _ in 0..200_000 {
            counts[zipf_rank(&mut random, 10) as usize - 1] += 1.0 / 200_000.0;
        }
        let harmonic: f64 = (1..=10).map(|rank| 1.0 / f64::from(rank)).sum();
        for (rank, share) in (1..).zip(counts) {
            let ratio: f64 = share * f64::from(rank) * harmonic;
            assert!((ratio - 1.0).abs() < 0.04, "rank {rank}: {ratio}");
        }
    }
}
