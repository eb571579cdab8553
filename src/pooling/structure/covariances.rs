//! Learns the covariance of each level's effects, and that of the groups' own.
//!
//! As for one centre, the hyperprior is the Wishart density √det·exp(−trace/2).

use faer::Col;

use super::effects::Model;
use crate::numeric::matrix::solve;
use crate::numeric::small::{Square, Vector};
use crate::pooling::ascent::{Hyperparameters, LONGEST_LOG_STEP, Survey, ascend};
use crate::pooling::no_convergence;
use crate::runtime::Result;

/// A gain of so many nats moves a covariance by under half of its standard error.
const LEAST_GAIN: f64 = 0.1;
/// Multiplicative steps find the covariances' sizes, until none changes by more than this factor.
const ROUGHLY: f64 = 3.0;
const MOST_ROUGH_STEPS: usize = 12;
/// The sites hold only near the cavities that they were made under, and may promise much to a far
/// wider one. So within a sweep, each group pays this times x⁴/4 for raising a log variance of its
/// own by x.
const RESTRAINT: f64 = 0.15;

/// What the marginal likelihood says of one covariance. Each of its effects has the score α of its
/// mean, and the information J on that. The covariance then has the score Σ(α·αᵀ − J)/2, and about
/// the information Σ J⊗J/2.
#[derive(Clone, Copy)]
pub struct Sums<const K: usize> {
    pub squares: Square<K>,
    pub information: Square<K>,
    /// Σ J·J[i][j], for each entry.
    products: [[Square<K>; K]; K],
}

impl<const K: usize> Sums<K> {
    pub const ZERO: Self =
        Self { squares: Square::ZERO, information: Square::ZERO, products: [[Square::ZERO; K]; K] };

    #[inline(always)]
    pub fn add(&mut self, weight: f64, score: Vector<K>, information: Square<K>) {
        self.squares += score * score.transpose() * weight;
        self.information += information * weight;
        for (sum, entry) in self.products.as_flattened_mut().iter_mut().zip(information.entries()) {
            *sum += information * (weight * entry);
        }
    }

    pub fn join(mut self, other: Self) -> Self {
        self.squares += other.squares;
        self.information += other.information;
        let pairs = self.products.as_flattened_mut().iter_mut().zip(other.products.as_flattened());
        pairs.for_each(|(sum, other)| *sum += *other);
        self
    }

    /// Σ J·change·J.
    fn curvature(&self, change: Square<K>) -> Square<K> {
        Square::from_fn(|i, l| {
            let terms = (0..K * K).map(|at| (at / K, at % K));
            terms.map(|(j, k)| self.products[i][j].0[k][l] * change.0[j][k]).sum()
        })
    }
}

/// A root of each level's covariance, and last of the groups' own.
#[derive(Clone)]
pub struct Covariances<const K: usize>(Vec<Square<K>>);

impl<const K: usize> Covariances<K> {
    /// With half of the whole variance shared among so many levels.
    pub fn start(levels: usize) -> Self {
        let shares = std::iter::repeat_n(0.5 / levels as f64, levels).chain([0.5]);
        Self(shares.map(|share| Square::identity() * share.sqrt()).collect())
    }

    pub fn read(entries: &[f64]) -> Self {
        Self(entries.chunks(K * K).map(|own| Square::read(own).root()).collect())
    }

    fn each(&self) -> Vec<Square<K>> {
        self.0.iter().map(|&root| root * root.transpose()).collect()
    }

    pub fn entries(&self) -> Vec<f64> {
        self.each().iter().flat_map(Square::entries).copied().collect()
    }

    pub fn keep(self, levels: &[bool]) -> Self {
        let pairs = self.0.into_iter().zip(levels.iter().chain([&true]));
        Self(pairs.filter_map(|(root, is_kept)| is_kept.then_some(root)).collect())
    }

    /// The best covariances, at which the model is left.
    pub fn climb(mut self, model: &mut Model<K>, is_cold: bool) -> Result<Self> {
        let anchor = if is_cold { Square::identity() } else { self.0[self.0.len() - 1].inverse() };
        let restraint = (anchor, RESTRAINT * model.groups() as f64);
        for _ in (0..MOST_ROUGH_STEPS).filter(|_| is_cold) {
            let sums = model.update(self.each())?.ok_or_else(no_convergence)?;
            if self.rescale(&sums) < ROUGHLY {
                break;
            }
        }
        let least_gain = LEAST_GAIN * model.slack;
        let survey = |own: &Self| {
            Ok(model.update(own.each())?.map(|sums| Score::new(own, &sums, restraint)))
        };
        let (top, _) = ascend(self, least_gain, survey)?.ok_or_else(no_convergence)?;
        if model.covariances != top.each() {
            model.update(top.each())?.ok_or_else(no_convergence)?;
        }
        Ok(top)
    }

    /// Multiplies each covariance by the ratio of its score's two terms, which lands near the top
    /// from any distance if the effects are well known (Wood and Fasiolo, 2017). Returns the
    /// largest factor.
    fn rescale(&mut self, sums: &[Sums<K>]) -> f64 {
        let mut largest: f64 = 1.0;
        for (root, sums) in self.0.iter_mut().zip(sums) {
            let (whiten, identity) = (root.transpose(), Square::identity());
            let known = whiten
                .sandwich(sums.information + identity)
                .spectral(|own| own.max(1e-6).powf(-0.5));
            let ratio = known.sandwich(whiten.sandwich(sums.squares) + identity);
            let [low, high] = ratio.eigenvalues();
            largest = largest.max(high).max(low.recip());
            *root = *root * ratio.spectral(|own| own.clamp(1e-4, 10.0).sqrt());
        }
        largest
    }
}

fn parts<const K: usize>(step: &Col<f64>) -> impl Iterator<Item = Square<K>> {
    (0..step.nrows() / (K * K)).map(|part| Square::from_fn(|i, j| step[(part * K + i) * K + j]))
}

fn joined<const K: usize>(parts: impl Iterator<Item = Square<K>>) -> Col<f64> {
    parts.flat_map(|part| part.0.into_iter().flatten()).collect()
}

/// A step changes the logarithm of each whitened covariance.
impl<const K: usize> Hyperparameters for Covariances<K> {
    fn moved(&self, step: &Col<f64>) -> Self {
        let pairs = self.0.iter().zip(parts::<K>(step));
        Self(pairs.map(|(&root, logs)| root * logs.spectral(|log| (0.5 * log).exp())).collect())
    }

    fn stride(&self, step: &Col<f64>) -> f64 {
        let changes = parts::<K>(step).flat_map(Square::eigenvalues);
        changes
            .map(|change| change / LONGEST_LOG_STEP.copysign(change).exp_m1())
            .fold(0.0, f64::max)
    }

    fn bent(&self, step: Col<f64>) -> Col<f64> {
        joined(parts::<K>(&step).map(|changes| changes.spectral(f64::ln_1p)))
    }
}

struct Score<const K: usize> {
    gradient: Col<f64>,
    /// Each covariance's own. How they trade against each other is left to the ascent to learn.
    informations: Vec<Vec<f64>>,
}

impl<const K: usize> Score<K> {
    /// `anchor` whitens the groups' own covariance as it was, and its growth is resisted with this
    /// `force`.
    fn new(at: &Covariances<K>, sums: &[Sums<K>], (anchor, force): (Square<K>, f64)) -> Self {
        let (identity, mut gradients, mut informations) =
            (Square::identity(), Vec::new(), Vec::new());
        for (place, (&root, sums)) in at.0.iter().zip(sums).enumerate() {
            let (back, force) = (root.transpose(), force * f64::from(place + 1 == at.0.len()));
            let growth = (anchor * root).transpose().sandwich(identity);
            let resistance =
                |power: i32| growth.spectral(|own| force * own.ln().max(0.0).powi(power));
            gradients.push(
                (back.sandwich(sums.squares - sums.information - identity) + identity) * 0.5
                    - resistance(3),
            );
            let bend = back * root * 0.25 + resistance(2) * 1.5;
            let column = |at: usize| {
                let change = Square::from_fn(|i, j| f64::from(i * K + j == at));
                back * sums.curvature(root * change * back) * root * 0.5
                    + change * 0.25
                    + bend * change
                    + change * bend
            };
            informations
                .push((0..K * K).flat_map(|at| column(at).0.into_iter().flatten()).collect());
        }
        Self { gradient: joined(gradients.into_iter()), informations }
    }
}

impl<const K: usize> Survey for Score<K> {
    fn gradient(&self) -> &Col<f64> {
        &self.gradient
    }

    fn solve(&self, gradient: &Col<f64>) -> Col<f64> {
        joined(parts::<K>(gradient).zip(&self.informations).map(|(mut part, information)| {
            solve(information, part.0.as_flattened_mut());
            part.symmetric()
        }))
    }
}
