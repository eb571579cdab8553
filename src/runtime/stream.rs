use rand::distr::Distribution;
use rand::{Rng, SeedableRng};

pub type Stream = rand::rngs::Xoshiro256PlusPlus;

/// The random stream of one task. Streams belong to tasks, never to threads.
pub fn stream(seed: u64, task: usize) -> Stream {
    Stream::seed_from_u64(Stream::seed_from_u64(seed).next_u64() ^ task as u64)
}

/// Fills `out` with draws from a standard distribution.
#[inline(always)]
pub fn fill(rng: &mut Stream, distribution: impl Distribution<f64>, out: &mut [f64]) {
    // A local copy of the state stays in registers.
    let mut local = rng.clone();
    for value in out {
        *value = distribution.sample(&mut local);
    }
    *rng = local;
}
