//! The posterior of a group's noise, on a grid of its standardised logarithm t.
//!
//! A normal's thin tails would explain an odd group's coefficients by an absurd noise. So the prior
//! of u has a small Cauchy part as well. That has no moments, so a group that looks odd gets in its
//! place the one wider normal that suits it best, and other groups get nothing.

use super::Triangle;
use super::axes::Axis;
use crate::inference::sampling::Gaussian;
use crate::numeric::elementary::{exp, ln, ln_normal, log_sum_exp};
use crate::numeric::vector::inlined;
use crate::runtime::Status;

pub const LANES: usize = 8;
pub type Lanes = [f64; LANES];

/// A tail ends so many nats below the peak. Shorter ones make all posteriors a little too narrow,
/// which over many groups would shrink the prior.
const DEPTH: f64 = 16.0;
/// A peak whose two neighbours lie so many nats lower in all is sampled over 1.3 sds apart, where
/// the trapezoid rule begins to lose digits.
const COARSE: f64 = 1.7;
/// Even one row's likelihood turns within a unit of log σ, so the first spacing is at most this.
const WIDEST: f64 = 0.5;
/// Each try makes the spacing four times as wide, or half as wide.
const MOST_TRIES: usize = 100;
/// A tail takes one or two blocks, and that of a large group without noise some dozens.
const MOST_BLOCKS: usize = 1000;
/// The mass of the Cauchy part. The wide normal has this over its widening.
const ODD_SHARE: f64 = 1e-3;
/// Until its χ² exceeds its rank by so much, a group is odd with odds of under 1%.
const ORDINARY: f64 = 8.0;
/// Rows that are fitted exactly get this share of the typical variance, so that some is left.
const LEAST_NOISE: f64 = 1e-16;

#[derive(Clone, Copy)]
pub struct Block {
    pub t: Lanes,
    /// σ².
    pub noise: Lanes,
    /// Their logarithms, until the grid is normalised.
    pub weights: Lanes,
    /// The prior variance of u.
    pub widening: f64,
}

/// The log posterior of t, with the coefficients integrated out.
#[derive(Clone, Copy)]
struct Marginal<'a> {
    axes: &'a [Axis],
    freedom: f64,
    squares: f64,
    /// The prior's mean and sd of log σ.
    mean: f64,
    sd: f64,
    widening: f64,
}

impl Marginal<'_> {
    #[inline(always)]
    fn block(self, first: f64, spacing: f64) -> Block {
        let [mut t, mut noise, mut weights] = [[0.0; LANES]; 3];
        for i in 0..LANES {
            t[i] = first + spacing * f64::from(i as i32);
            let log_sd = self.mean + self.sd * t[i];
            noise[i] = exp(2.0 * log_sd);
            weights[i] = -0.5 * (t[i] * t[i] + self.squares / noise[i]) - self.freedom * log_sd;
        }
        for axis in self.axes {
            for i in 0..LANES {
                let variance = noise[i] + self.widening * axis.variance;
                let residual = axis.residual - axis.drift * t[i];
                weights[i] -= 0.5 * (ln_normal(variance) + residual * residual / variance);
            }
        }
        Block { t, noise, weights, widening: self.widening }
    }

    /// Appends blocks that hold the whole posterior. Their weights include the spacing, and
    /// `share`.
    #[inline(always)]
    fn cover(
        self,
        mut centre: f64,
        mut spacing: f64,
        share: f64,
        blocks: &mut Vec<Block>,
    ) -> Result<(), Status> {
        let (start, last) = (blocks.len(), 2 * LANES - 1);
        for _ in 0..MOST_TRIES {
            let (first, stride) = (centre - 0.5 * last as f64 * spacing, LANES as f64 * spacing);
            let (mut low, mut high) =
                (self.block(first, spacing), self.block(first + stride, spacing));
            let logs = [low.weights, high.weights];
            let logs = logs.as_flattened();
            let top = (1..=last).fold(0, |top, i| if logs[i] > logs[top] { i } else { top });
            centre = first + top as f64 * spacing;
            if top == 0 || top == last {
                spacing *= 4.0;
                continue;
            } else if !(2.0 * logs[top] - logs[top - 1] - logs[top + 1] < COARSE) {
                spacing *= 0.5;
                continue;
            }
            blocks.extend([low, high]);
            // The upper tail must hold the mean of σ² too.
            let (floor, rise) = (logs[top] - DEPTH, |t: f64| 2.0 * self.sd * (t - centre));
            while blocks.len() < MOST_BLOCKS {
                if low.weights[0] > floor {
                    low = self.block(low.t[0] - stride, spacing);
                    blocks.push(low);
                } else if high.weights[LANES - 1] + rise(high.t[LANES - 1]) > floor {
                    high = self.block(high.t[0] + stride, spacing);
                    blocks.push(high);
                } else {
                    let offset = ln(share * spacing);
                    blocks[start..]
                        .iter_mut()
                        .flat_map(|block| &mut block.weights)
                        .for_each(|log| *log += offset);
                    return Ok(());
                }
            }
            break;
        }
        Err(Status::NoConvergence)
    }
}

#[derive(Default)]
pub struct Grid {
    pub blocks: Vec<Block>,
    /// How many belong to the normal part of the prior. They come first.
    ordinary: usize,
}

impl Grid {
    #[inline(always)]
    pub fn lay(
        &mut self,
        prior: &Gaussian,
        triangle: Triangle,
        axes: &[Axis],
    ) -> Result<(), Status> {
        let last = prior.size() - 1;
        let (mean, sd, freedom) =
            (prior.mean[last], prior.factor[(last, last)], triangle.freedom());
        let typical = exp(2.0 * mean);
        let squares = triangle.squares.max(LEAST_NOISE * freedom * typical);
        // The grid starts from a normal approximation, in which each degree of freedom tells 2
        // about log σ.
        let own = 2.0 * freedom.max(0.0) * sd * sd;
        let centre = if own > 0.0 {
            0.5 * ln(squares / (freedom * typical)) / sd * own / (1.0 + own)
        } else {
            0.0
        };
        let (mut information, mut chi_squared, mut signal) = (1.0 + own, 0.0, 0.0);
        let noise = exp(2.0 * (mean + sd * centre));
        for axis in axes {
            let precision = (noise + axis.variance).recip();
            information += (2.0 * sd * sd * noise + axis.drift * axis.drift) * precision;
            chi_squared += (axis.residual - axis.drift * centre).powi(2) * precision;
            signal += axis.variance * precision;
        }
        let (marginal, spacing) = (
            Marginal { axes, freedom, squares, mean, sd, widening: 1.0 },
            information.sqrt().recip().min(WIDEST / sd),
        );
        self.blocks.clear();
        marginal.cover(centre, spacing, 1.0, &mut self.blocks)?;
        self.ordinary = self.blocks.len();
        if chi_squared > axes.len() as f64 + ORDINARY {
            let widening = chi_squared / signal;
            let share = ODD_SHARE / widening.sqrt();
            Marginal { widening, ..marginal }.cover(centre, spacing, share, &mut self.blocks)?;
        }
        Ok(())
    }

    /// Drops the wide part, and returns its log odds.
    #[inline(always)]
    pub fn drop_wide(&mut self) -> f64 {
        if self.ordinary == self.blocks.len() {
            return f64::NEG_INFINITY;
        }
        let (ordinary, wide) = self.blocks.split_at(self.ordinary);
        let log_mass =
            |blocks: &[Block]| log_sum_exp(blocks.iter().flat_map(|block| block.weights));
        let log_odds = log_mass(wide) - log_mass(ordinary);
        self.blocks.truncate(self.ordinary);
        log_odds
    }

    /// Turns the logarithms into weights that sum to 1.
    #[inline(always)]
    pub fn normalize(&mut self) {
        let logs = self.blocks.iter().flat_map(|block| &block.weights);
        let peak = logs.fold(f64::MIN, |peak, &log| if log > peak { log } else { peak });
        for block in &mut self.blocks {
            for weight in &mut block.weights {
                // The bound keeps the products clear of subnormal numbers, which are slow.
                *weight = exp((*weight - peak).max(-500.0));
            }
        }
        let scale = self.average(inlined!(|_, _, _| 1.0)).recip();
        for block in &mut self.blocks {
            block.weights.iter_mut().for_each(|weight| *weight *= scale);
        }
    }

    /// The weighted sum of a function of a block's number, the block and a lane.
    #[inline(always)]
    pub fn average(&self, value: impl Fn(usize, &Block, usize) -> f64) -> f64 {
        let mut sums = [0.0; LANES];
        for (number, block) in self.blocks.iter().enumerate() {
            for (i, sum) in sums.iter_mut().enumerate() {
                *sum += block.weights[i] * value(number, block, i);
            }
        }
        ((sums[0] + sums[4]) + (sums[2] + sums[6])) + ((sums[1] + sums[5]) + (sums[3] + sums[7]))
    }
}
