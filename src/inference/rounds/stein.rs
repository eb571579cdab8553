//! Compares a Gaussian approximation with the exact density, in many dimensions.
//!
//! There importance weights fail on a Gaussian whose marginals are all right, since each dimension
//! adds its slight roughness to their variance. Instead, Hamiltonian moves carry draws of the
//! Gaussian to the density p. In standard coordinates, with the residual force r = z + ∇log p,
//! Stein's identity is E[z·f(z) − f′(z)] = E[f(z)·r] along any direction. With f = 1, z and z² − 1
//! it gives the errors of the first three moments, with as little noise as r is small.

use std::f64::consts::FRAC_PI_2;

use faer::Mat;
use rand_distr::StandardNormal;

use super::check::{MOST_MEAN_ERROR, MOST_SD_ERROR};
use crate::inference::sampling::Gaussian;
use crate::numeric::matrix::columns;
use crate::runtime::{Result, Stream, fill};

const CHAINS: usize = 64;
/// The steps of a trajectory, a quarter of a period, after which a Gaussian's draw is independent
/// of its start.
const STEPS: usize = 4;
/// The trajectories that are measured, after one to settle. More are taken while noise may be to
/// blame.
const TRAJECTORIES: std::ops::RangeInclusive<usize> = 3..=24;
/// It moves the ends of a 95% interval by 0.14 sd.
const MOST_SKEWNESS: f64 = 0.3;
/// The mean square of r along a coordinate. A Laplace density has this much.
const MOST_ROUGHNESS: f64 = 1.0;

/// Whether every marginal of `gaussian` is near the density's. `slopes` maps rows of points to
/// rows of gradients of the log density.
pub fn marginals_agree(
    gaussian: &Gaussian,
    rng: &mut Stream,
    slopes: impl Fn(&[f64]) -> Result<Vec<f64>>,
) -> Result<bool> {
    let (size, sd) = (gaussian.size(), gaussian.sd());
    let directions = Mat::from_fn(size, size, |j, k| gaussian.factor[(j, k)] / sd[j]);
    let residual = |z: &[f64]| -> Result<Vec<f64>> {
        let mut rows = gaussian.placed(z);
        gaussian.pull_back(&slopes(&rows)?, &mut rows);
        Ok(rows.iter().zip(z).map(|(slope, z)| slope + z).collect())
    };
    let (mut z, mut velocity) = (vec![0.0; CHAINS * size], vec![0.0; CHAINS * size]);
    fill(rng, StandardNormal, &mut z);
    let (mut force, mut sums) = (residual(&z)?, vec![[0.0; 4]; size]);
    let step = FRAC_PI_2 / STEPS as f64;
    let (sin, cos) = step.sin_cos();
    for done in 0..=*TRAJECTORIES.end() {
        fill(rng, StandardNormal, &mut velocity);
        for _ in 0..STEPS {
            // The Gaussian's own motion is an exact rotation, between two half kicks of the rest.
            for ((z, velocity), force) in z.iter_mut().zip(&mut velocity).zip(&force) {
                let kicked = *velocity + 0.5 * step * force;
                (*z, *velocity) = (cos * *z + sin * kicked, cos * kicked - sin * *z);
            }
            force = residual(&z)?;
            velocity.iter_mut().zip(&force).for_each(|(v, force)| *v += 0.5 * step * force);
            if done == 0 {
                continue;
            }
            let [z, r] = [&z, &force].map(|rows| &directions * columns(rows, size));
            for (j, sums) in sums.iter_mut().enumerate() {
                for (z, r) in z.row(j).iter().zip(r.row(j).iter()) {
                    sums.iter_mut()
                        .zip([1.0, *z, z * z - 1.0, *r])
                        .for_each(|(sum, f)| *sum += f * r);
                }
            }
        }
        let limits = [MOST_MEAN_ERROR, 2.0 * MOST_SD_ERROR, MOST_SKEWNESS, MOST_ROUGHNESS];
        let within = |slack: f64| {
            let count = slack * (done * STEPS * CHAINS) as f64;
            sums.iter()
                .all(|sums| sums.iter().zip(limits).all(|(sum, most)| sum.abs() <= count * most))
        };
        if TRAJECTORIES.contains(&done) && (within(1.0) || !within(3.0)) {
            return Ok(within(1.0));
        }
    }
    Ok(false)
}
