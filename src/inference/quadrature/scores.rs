//! A posterior over one or two parameters as a function of two standard normal scores: the first
//! gives `u`, and the second `v` given `u`. Draws and quantiles both come from that table.

use rand::RngExt;
use rand_distr::StandardNormal;

use super::marginal::{Marginal, cubic};
use super::plane::Slicer;
use super::{Plane, Precision};
use crate::inference::{Domain, Posterior};
use crate::numeric::root::Bracket;
use crate::numeric::special::normal_tails;
use crate::runtime::Stream;

/// The scores run from −5 to 5, beyond which lies less than a millionth of the mass.
const SIDE: usize = 41;
const STEP: f64 = 0.25;
const LOWEST: f64 = -5.0;

type Table = Vec<[f64; SIDE]>;

pub struct ScoreTable {
    /// For each parameter, its free value by the first score and the second.
    tables: Vec<Table>,
    domains: &'static [Domain],
}

fn scores() -> [f64; SIDE] {
    std::array::from_fn(|i| LOWEST + STEP * i as f64)
}

impl ScoreTable {
    /// `free` takes a point of the plane to the parameters' free values.
    pub fn new(
        plane: &dyn Plane,
        domains: &'static [Domain],
        free: &dyn Fn(f64, f64) -> [f64; 2],
    ) -> Option<Self> {
        let levels = scores().map(|z| normal_tails(z).0);
        let mut slicer = Slicer::new(plane, Precision::FINE, false);
        let outer = if plane.has_spread() { Some(Marginal::new(&slicer.outer()?)) } else { None };
        let mut tables = vec![Table::new(); domains.len()];
        for level in &levels[..if outer.is_some() { SIDE } else { 1 }] {
            let u = outer.as_ref().map_or(plane.start().0, |outer| outer.quantile(*level));
            let inner = Marginal::new(&slicer.slice(u)?.line);
            let points = levels.map(|level| free(u, inner.quantile(level)));
            tables
                .iter_mut()
                .enumerate()
                .for_each(|(i, table)| table.push(points.map(|point| point[i])));
        }
        tables.iter_mut().for_each(|table| table.resize(SIDE, table[0]));
        Some(Self { tables, domains })
    }
}

/// The table's quantile. Along the score that moves it more, the probability below a value is
/// exact; across the other, it is smooth enough for the trapezoid rule.
fn quantile(table: &Table, p: f64) -> f64 {
    let (low, middle, high) = (SIDE / 2 - 8, SIDE / 2, SIDE / 2 + 8);
    let by_first = (table[high][middle] - table[low][middle]).abs()
        > (table[middle][high] - table[middle][low]).abs();
    let line = |i: usize| -> Vec<f64> {
        let coarse = if by_first { std::array::from_fn(|j| table[j][i]) } else { table[i] };
        (0..=4 * (SIDE - 1)).map(|j| cubic(&coarse, j as f64 / 4.0)).collect()
    };
    let lines: Vec<(f64, Vec<f64>)> =
        (0..SIDE).step_by(2).map(|i| ((-0.5 * scores()[i].powi(2)).exp(), line(i))).collect();
    let below = |values: &[f64], cut: f64| {
        let mut mass = f64::from(values[values.len() - 1] <= cut);
        for (j, &[a, b]) in
            values.array_windows().enumerate().filter(|&(_, &[a, b])| (a <= cut) != (b <= cut))
        {
            let score = LOWEST + 0.25 * STEP * (j as f64 + (cut - a) / (b - a));
            mass += normal_tails(score).0 * if a <= cut { 1.0 } else { -1.0 };
        }
        mass
    };
    let total: f64 = lines.iter().map(|(weight, _)| weight).sum();
    let all = || table.iter().flatten().copied();
    let (low, high) = (all().fold(f64::MAX, f64::min), all().fold(f64::MIN, f64::max));
    // A millionth of about one sd.
    let enough = 1e-6
        * ((table[middle + 4][middle] - table[middle][middle]).abs()
            + (table[middle][middle + 4] - table[middle][middle]).abs());
    let mass = |cut| lines.iter().map(|(weight, values)| weight * below(values, cut)).sum::<f64>();
    Bracket { low, high }.halve(2.0 * enough, |cut| mass(cut) < p * total).middle()
}

impl Posterior for ScoreTable {
    fn draw(&self, rng: &mut Stream, out: &mut [f64]) {
        for params in out.chunks_mut(self.tables.len()) {
            let [first, second] = [(); 2].map(|()| {
                ((rng.sample::<f64, _>(StandardNormal) - LOWEST) / STEP)
                    .clamp(0.0, (SIDE - 1) as f64)
            });
            let start = (first as usize).saturating_sub(1).min(SIDE - 4);
            for ((value, table), domain) in params.iter_mut().zip(&self.tables).zip(self.domains) {
                let across = [0, 1, 2, 3].map(|i| cubic(&table[start + i], second));
                *value = domain.constrain(cubic(&across, first - start as f64));
            }
        }
    }

    fn intervals(&self, tail: f64, out: &mut [f64]) {
        for ((ends, table), domain) in out.chunks_mut(2).zip(&self.tables).zip(self.domains) {
            ends.copy_from_slice(&[tail, 1.0 - tail].map(|p| domain.constrain(quantile(table, p))));
        }
    }
}
