//! The distribution function, quantiles and draws of a density that is known on a grid.

use rand::RngExt;
use rand::distr::Open01;

use super::grid::{Grid, NODES, RULE, barycentric_weight};
use crate::distribution::{Categorical, Univariate};
use crate::numeric::integral::gauss_legendre;
use crate::numeric::root::{Bracket, Probe};
use crate::runtime::Stream;

/// A panel, or with `low` equal to `high` one value of a finite support.
struct Piece {
    low: f64,
    high: f64,
    /// The density at the nodes, per share of the panel.
    densities: [f64; NODES],
}

pub struct Tabulated {
    pieces: Vec<Piece>,
    choice: Categorical,
}

impl Piece {
    /// By barycentric interpolation.
    fn density(&self, share: f64) -> f64 {
        let (mut top, mut bottom) = (0.0, 0.0);
        for (i, ((node, _), density)) in RULE.iter().zip(self.densities).enumerate() {
            if share == *node {
                return density;
            }
            let weight = barycentric_weight(i) / (share - node);
            (top, bottom) = (top + weight * density, bottom + weight);
        }
        top / bottom
    }

    fn mass(&self, from: f64, to: f64) -> f64 {
        let terms = gauss_legendre(NODES / 2 + 1)
            .iter()
            .map(|(share, weight)| weight * self.density(from + share * (to - from)));
        ((to - from) * terms.sum::<f64>()).max(0.0)
    }

    /// The value below which this much of the panel's own mass lies.
    fn quantile(&self, mass: f64, whole: f64) -> f64 {
        let newton = |share: f64| match self.mass(0.0, share) - mass {
            excess if self.low == self.high || excess.abs() <= 1e-12 * whole => Probe::Root(share),
            excess => Probe::Miss { excess, next: share - excess / self.density(share) },
        };
        let (ends, start) = (Bracket { low: 0.0, high: 1.0 }, (mass / whole).clamp(0.0, 1.0));
        let share = ends.search(start, newton, Bracket::middle).unwrap_or_else(Bracket::middle);
        self.low + share * (self.high - self.low)
    }
}

impl Tabulated {
    pub fn new(grid: &Grid, masses: &[f64]) -> Self {
        let point =
            |(&x, &mass): (&f64, &f64)| (mass, Piece { low: x, high: x, densities: [mass; NODES] });
        let panel = |(&(low, high), masses): (&(f64, f64), &[f64])| {
            (
                masses.iter().sum(),
                Piece { low, high, densities: std::array::from_fn(|i| masses[i] / RULE[i].1) },
            )
        };
        let mut pieces: Vec<(f64, Piece)> = match grid.panels.is_empty() {
            true => grid.x.iter().zip(masses).map(point).collect(),
            false => grid.panels.iter().zip(masses.chunks(NODES)).map(panel).collect(),
        };
        pieces.sort_unstable_by(|a, b| a.1.low.total_cmp(&b.1.low));
        let (masses, pieces) = pieces.into_iter().unzip();
        Self { pieces, choice: Categorical::new(masses) }
    }

    pub fn tails(&self, x: f64) -> (f64, f64) {
        let Some(index) = self.pieces.partition_point(|piece| piece.low <= x).checked_sub(1) else {
            return (0.0, 1.0);
        };
        let (piece, (through, after)) = (&self.pieces[index], self.choice.tails(index as f64));
        let rest = if x < piece.high {
            piece.mass((x - piece.low) / (piece.high - piece.low), 1.0)
        } else {
            0.0
        };
        ((through - rest).max(0.0), (after + rest).min(1.0))
    }

    pub fn quantile(&self, p: f64) -> f64 {
        let index = self.choice.quantile(p) as usize;
        let whole = self.choice.masses()[index];
        self.pieces[index].quantile(p - self.choice.below(index), whole)
    }

    pub fn draw(&self, rng: &mut Stream, out: &mut [f64]) {
        out.fill_with(|| self.quantile(rng.sample(Open01)));
    }
}
