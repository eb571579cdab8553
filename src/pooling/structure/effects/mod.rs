//! The posterior of the effects, given the sites and the covariances.
//!
//! A node's unknown is its total: its own effect and those of all nodes above it. The slopes of the
//! covariates stand after the nodes. Every pass over the groups takes linear time and memory.

mod means;
mod report;
mod variances;

pub use report::{Effects, Slopes};

use super::covariances::Sums;
use super::design::{Design, Forest, Tier};
use super::sites::Site;
use crate::numeric::small::{Matrix, Square, Vector};
use crate::runtime::{Job, Result, chunks, collect, reserve};

/// The variance of the prior on an intercept or a slope, which is wide beside that of all groups.
const WIDE: f64 = 4.0;
/// Fewer groups are not worth a thread.
const LEAST_PART: usize = 1 << 12;
const MOST_PARTS: usize = 16;
/// Beyond so many groups, the errors may stay what they are for so many, down to a tenth of them.
const MANY_GROUPS: f64 = 10_000.0;

pub struct Model<'a, const K: usize> {
    job: &'a Job<'a>,
    design: &'a Design<'a>,
    forest: Forest<'a>,
    parts: Vec<Part<'a, K>>,
    /// The factor by which tolerances in nats are widened.
    pub slack: f64,
    /// The number of slopes, with their intercept.
    slopes: usize,
    pub covariances: Vec<Square<K>>,
    means: Vec<Vector<K>>,
    /// What the groups' messages add up to, once any were sent.
    received: Option<Precisions<K>>,
    beliefs: variances::Beliefs<K>,
}

/// One task's groups.
struct Part<'a, const K: usize> {
    sites: &'a [f64],
    /// Each group's node in each chain.
    leaves: Vec<u32>,
    /// Each group's standardised covariates, after a one.
    rows: Vec<f64>,
    /// What each group says of the sum of its shared effects.
    precisions: Vec<Square<K>>,
    /// What it says of its node in each chain, and then of its slopes' part, given doubt of the
    /// others.
    messages: Vec<Square<K>>,
}

/// Where one group stands among the unknowns.
#[derive(Clone, Copy)]
struct Place<'a> {
    leaves: &'a [u32],
    row: &'a [f64],
}

/// One for each node, and one for each pair of slopes.
#[derive(Clone)]
struct Precisions<const K: usize> {
    nodes: Vec<Square<K>>,
    slopes: Vec<Square<K>>,
}

/// A normal message with this precision keeps this share of it after noise with this covariance.
#[inline(always)]
fn gain<const K: usize>(precision: Square<K>, noise: Square<K>) -> Square<K> {
    (Square::identity() + precision * noise).inverse()
}

#[inline(always)]
pub fn through<const K: usize>(precision: Square<K>, noise: Square<K>) -> Square<K> {
    (gain(precision, noise) * precision).symmetric()
}

fn add_to<const R: usize, const C: usize>(
    mut sums: Vec<Matrix<R, C>>,
    more: Vec<Matrix<R, C>>,
) -> Vec<Matrix<R, C>> {
    sums.iter_mut().zip(more).for_each(|(sum, more)| *sum += more);
    sums
}

impl Place<'_> {
    /// The sum of the group's shared effects.
    #[inline(always)]
    fn gather<const K: usize>(self, values: &[Vector<K>]) -> Vector<K> {
        let slopes = values[values.len() - self.row.len()..].iter().zip(self.row);
        let sum = self.leaves.iter().fold(Vector::ZERO, |sum, &leaf| sum + values[leaf as usize]);
        slopes.fold(sum, |sum, (&slope, &z)| sum + slope * z)
    }

    /// The transpose of `gather`.
    #[inline(always)]
    fn scatter<const K: usize>(self, value: Vector<K>, sums: &mut [Vector<K>]) {
        self.leaves.iter().for_each(|&leaf| sums[leaf as usize] += value);
        let first = sums.len() - self.row.len();
        sums[first..].iter_mut().zip(self.row).for_each(|(sum, &z)| *sum += value * z);
    }
}

impl<const K: usize> Precisions<K> {
    fn new((nodes, slopes): (usize, usize)) -> Self {
        Self { nodes: vec![Square::ZERO; nodes], slopes: vec![Square::ZERO; slopes * slopes] }
    }

    /// Adds what a group says of each of its leaves in turn, and then of its slopes' part.
    #[inline(always)]
    fn add(&mut self, Place { leaves, row }: Place, message: impl Fn(usize) -> Square<K>) {
        leaves
            .iter()
            .enumerate()
            .for_each(|(chain, &leaf)| self.nodes[leaf as usize] += message(chain));
        for (i, a) in row.iter().enumerate() {
            let (scaled, sums) = (message(leaves.len()) * *a, &mut self.slopes[i * row.len()..]);
            sums.iter_mut().zip(row).for_each(|(sum, &b)| *sum += scaled * b);
        }
    }

    fn join(self, other: Self) -> Self {
        Self { nodes: add_to(self.nodes, other.nodes), slopes: add_to(self.slopes, other.slopes) }
    }

    /// The slopes' covariance, pair after pair, once their prior is added.
    fn invert_slopes(&self) -> Vec<Square<K>> {
        use faer::linalg::solvers::DenseSolveCore;
        let count = self.slopes.len().isqrt();
        let entry = |i: usize, j: usize| {
            self.slopes[i / K * count + j / K].0[i % K][j % K] + f64::from(i == j) / WIDE
        };
        let inverse = faer::Mat::from_fn(count * K, count * K, entry).partial_piv_lu().inverse();
        let block =
            |at: usize| Square::from_fn(|i, j| inverse[(at / count * K + i, at % count * K + j)]);
        (0..count * count).map(block).collect()
    }
}

/// Each group's site and place, for so many chains and slopes.
#[inline(always)]
fn groups<'a, const K: usize>(
    (sites, leaves, rows): (&'a [f64], &'a [u32], &'a [f64]),
) -> impl Iterator<Item = (Site<K>, Place<'a>)> {
    let count = sites.len() / Site::<K>::LENGTH;
    let (chains, slopes) = (leaves.len() / count, rows.len() / count);
    sites.chunks_exact(Site::<K>::LENGTH).enumerate().map(move |(at, site)| {
        let place =
            Place { leaves: &leaves[at * chains..][..chains], row: &rows[at * slopes..][..slopes] };
        (Site::read(site), place)
    })
}

impl<'a, const K: usize> Model<'a, K> {
    pub fn new(
        job: &'a Job<'a>,
        forest: Forest<'a>,
        design: &'a Design<'a>,
        sites: &'a [f64],
    ) -> Result<Self> {
        let (count, nodes, slopes) = (design.groups(), forest.parents.len(), design.row(0).count());
        let factors = forest.leaves.len() + usize::from(slopes > 0);
        // Each part adds up its own copy of the nodes.
        let parts = (count / LEAST_PART).clamp(1, (count / (nodes + 1)).clamp(2, MOST_PARTS));
        let _room = reserve(
            size_of::<Square<K>>() * (count * (factors + 2) + nodes * (parts + 12))
                + 8 * count * slopes,
        )?;
        let parts = job.map(chunks(0..count, count.div_ceil(1 << parts.ilog2())), |own| {
            let leaves =
                |group: usize| forest.leaves.iter().map(move |(codes, first)| first + codes[group]);
            Ok(Part {
                sites: &sites[own.start * Site::<K>::LENGTH..own.end * Site::<K>::LENGTH],
                leaves: own.clone().flat_map(leaves).collect(),
                rows: own.clone().flat_map(|group| design.row(group)).collect(),
                precisions: vec![Square::ZERO; own.len()],
                messages: vec![Square::ZERO; own.len() * factors],
            })
        })?;
        let means = collect(std::iter::repeat_n(Vector::ZERO, nodes + slopes))?;
        let (covariances, beliefs) = Default::default();
        let slack = (count as f64 / MANY_GROUPS).clamp(1.0, 10.0);
        Ok(Self {
            job,
            design,
            forest,
            parts,
            slack,
            slopes,
            covariances,
            means,
            received: None,
            beliefs,
        })
    }

    pub fn groups(&self) -> usize {
        self.design.groups()
    }

    pub fn means(&self) -> Vec<f64> {
        self.means.iter().flat_map(Vector::entries).copied().collect()
    }

    /// Means of another number belong to other levels, and are of no use.
    pub fn start_from(&mut self, means: &[f64]) {
        if means.len() == K * self.means.len() {
            self.means = means.chunks(K).map(Vector::read).collect();
        }
    }

    /// Finds the posterior under each level's covariance and the groups' own, and what it says of
    /// each. There is none if rounding has spoiled it.
    pub fn update(&mut self, covariances: Vec<Square<K>>) -> Result<Option<Vec<Sums<K>>>> {
        self.covariances = covariances;
        if !self.find_means()? {
            return Ok(None);
        }
        let sums = self.find_variances()?;
        Ok(sums.iter().all(|own| own.squares.dot(own.information).is_finite()).then_some(sums))
    }

    fn shape(&self) -> (usize, usize) {
        (self.forest.parents.len(), self.slopes)
    }

    fn own(&self) -> Square<K> {
        self.covariances[self.covariances.len() - 1]
    }

    fn covariance(&self, tier: &Tier) -> Square<K> {
        tier.level.map_or(Square::identity() * WIDE, |level| self.covariances[level])
    }

    /// A tier's nodes, each with its parent unless it is a root.
    fn family(&self, tier: &Tier) -> impl Iterator<Item = (usize, Option<usize>)> {
        let has_parent = tier.level.is_some();
        tier.nodes
            .clone()
            .map(move |node| (node, has_parent.then(|| self.forest.parents[node] as usize)))
    }

    /// Adds to each node's precision what its children say of it.
    fn pass_up(&self, mut precisions: Vec<Square<K>>) -> Vec<Square<K>> {
        for tier in self.forest.tiers.iter().rev() {
            let noise = self.covariance(tier);
            for (node, parent) in self.family(tier) {
                let Some(parent) = parent else { continue };
                let message = through(precisions[node], noise);
                precisions[parent] += message;
            }
        }
        precisions
    }
}

/// A node's own effect, from the totals.
#[inline(always)]
fn effect<const K: usize>(
    totals: &[Vector<K>],
    (node, parent): (usize, Option<usize>),
) -> Vector<K> {
    parent.map_or(totals[node], |parent| totals[node] - totals[parent])
}

#[cfg(test)]
mod tests;
