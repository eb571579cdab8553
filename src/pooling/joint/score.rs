//! The marginal likelihood's gradient and information, from each group's posterior moments.
//!
//! In whitened coordinates, let a group's posterior have the mean z and the covariance U. By
//! Fisher's identity its score is z for the prior's mean, and (U + z·zᵀ − I)/2 for the logarithm of
//! its covariance. Were its likelihood normal, its information would be J = I − U, and J⊗J/2.
//!
//! The hyperprior on the mean is normal, with an sd of two units. On the covariance it is the
//! Wishart density √det·exp(−trace/2) (Chung and others, 2015), which keeps identical groups from
//! collapsing it and few groups from blowing it up, times a barrier against perfect correlation.

use faer::linalg::solvers::DenseSolveCore;
use faer::{Col, Mat, MatRef, Side};

use super::state::State;
use crate::numeric::matrix::view;
use crate::pooling::ascent::{Survey, join, split};

/// The barrier is this times the trace of the correlation matrix's inverse. For two parameters it
/// costs a nat at a correlation of 0.9, and a hundred at 0.999.
const BARRIER: f64 = 0.1;
/// That of the mean's hyperprior, whose sd is two units.
const MEAN_PRECISION: f64 = 0.25;
/// A ridge is sought along so many axes, those of which least is known. Along all, its size would
/// be the cube of their number.
const RIDGE_AXES: usize = 8;

/// Which parts of the prior may change. The mean always may.
#[derive(Clone, Copy)]
pub struct Freedom<'a> {
    pub covariance: bool,
    /// A combination of the parameters whose distribution, and covariance with the rest, must stay.
    pub spread: Option<&'a Col<f64>>,
}

impl Freedom<'_> {
    /// Onto the whitened directions that may change.
    pub fn projection(&self, state: &State) -> Mat<f64> {
        let identity = Mat::identity(state.mean.nrows(), state.mean.nrows());
        let Some(spread) = self.spread else { return identity };
        let axis = state.root.transpose() * spread;
        identity - &axis * axis.transpose() / axis.squared_norm_l2()
    }
}

/// Each row of a table has a number of equal groups, and their posterior mean and covariance, in
/// the prior's standard deviations.
fn rows(table: &[f64], size: usize) -> impl Iterator<Item = (f64, &[f64], &[f64])> {
    table.chunks(1 + size * (size + 1)).map(move |row| (row[0], &row[1..=size], &row[1 + size..]))
}

/// Sums over the groups, along the axes. A matrix's entries stand in one column, row after row.
struct Sums {
    mean_score: Col<f64>,
    covariance_score: Col<f64>,
    /// Of J's diagonal, and of its size.
    information: Col<f64>,
    gross_information: Col<f64>,
    covariance_information: Col<f64>,
    /// Of the mean's score along the last axes, times itself and times the covariance's.
    squares: Mat<f64>,
    products: Mat<f64>,
}

impl Sums {
    /// `map` takes the table's coordinates to the axes.
    fn new(table: &[f64], map: MatRef<f64>) -> Self {
        let (axes, size) = map.shape();
        let pairs = || (0..axes).flat_map(|i| (0..axes).map(move |j| (i, j)));
        let last = axes.min(RIDGE_AXES);
        let mut sums = Self {
            mean_score: Col::zeros(axes),
            covariance_score: Col::zeros(axes * axes),
            information: Col::zeros(axes),
            gross_information: Col::zeros(axes),
            covariance_information: Col::zeros(axes * axes),
            squares: Mat::zeros(last, last),
            products: Mat::zeros(last, axes * axes),
        };
        let (mut z, mut half, mut known) =
            (vec![0.0; axes], vec![0.0; axes * size], vec![0.0; axes * axes]);
        for (times, mean, covariance) in rows(table, size) {
            let along = |i: usize, values: &[f64]| -> f64 {
                values.iter().enumerate().map(|(k, value)| map[(i, k)] * value).sum()
            };
            for i in 0..axes {
                z[i] = along(i, mean);
                for (k, column) in covariance.chunks(size).enumerate() {
                    half[i * size + k] = along(i, column);
                }
            }
            for (at, (i, j)) in pairs().enumerate() {
                known[at] = f64::from(i == j) - along(j, &half[i * size..][..size]);
            }
            let (own, tail) = (|i: usize| known[i * (axes + 1)], &z[axes - last..]);
            for (at, (i, j)) in pairs().enumerate() {
                let score = 0.5 * (z[i] * z[j] - known[at]);
                let across = if i == j { 0.0 } else { known[at] * known[at] };
                sums.covariance_score[at] += times * score;
                sums.covariance_information[at] += 0.5 * times * ((own(i) * own(j)).abs() + across);
                (0..last).for_each(|k| sums.products[(k, at)] += times * tail[k] * score);
            }
            for (k, a) in tail.iter().enumerate() {
                (0..last).for_each(|l| sums.squares[(k, l)] += times * a * tail[l]);
            }
            for (i, z) in z.iter().enumerate() {
                sums.mean_score[i] += times * z;
                sums.information[i] += times * own(i);
                sums.gross_information[i] += times * own(i).abs();
            }
        }
        sums
    }
}

pub struct Score {
    pub groups: usize,
    gradient: Col<f64>,
    /// The whitened directions that may change, along which the groups' total J is diagonal.
    axes: Mat<f64>,
    /// The same, in the state's units.
    root: Mat<f64>,
    /// The inverses of the information, along the axes: of the mean at a given covariance, and of
    /// each entry of the covariance's logarithm when the mean follows it.
    mean_variance: Mat<f64>,
    log_variances: Col<f64>,
    /// How far the best mean falls along the last axes as each entry rises. Rare events, for one,
    /// fix only the mean rate, so the mean of its logarithm falls as the variance rises.
    ridge: Mat<f64>,
}

impl Score {
    pub fn new(state: &State, table: &[f64], freedom: Freedom) -> Option<Self> {
        let (sds, whitening) = (Col::from_iter(state.sds()), state.whitening());
        let (size, from_table) = (sds.nrows(), &whitening * sds.as_diagonal());
        let (mut groups, mut total) = (0.0, vec![0.0; size * size]);
        for (times, _, covariance) in rows(table, size) {
            groups += times;
            total.iter_mut().zip(covariance).for_each(|(total, entry)| *total += times * entry);
        }
        // The direction that must stay is the first eigenvector, as the only one of eigenvalue 0.
        let (free, held) = (freedom.projection(state), usize::from(freedom.spread.is_some()));
        let total = &from_table * view(&total, size) * from_table.transpose();
        let eigen = (&free * total * &free + &free).self_adjoint_eigen(Side::Lower).ok()?;
        let (axes, count) = (eigen.U().subcols(held, size - held).to_owned(), size - held);
        let (map, root) = (axes.transpose() * &from_table, &state.root * &axes);
        let sums = Sums::new(table, map.as_ref());

        let inflations =
            Col::from_iter(whitening.col_iter().map(|column| column.squared_norm_l2()));
        let (outward, inward) = (
            BARRIER * &map * map.transpose(),
            BARRIER * root.transpose() * inflations.as_diagonal() * &root,
        );
        let trace = root.transpose() * &root;
        let hyper_score = 0.5 * (Mat::<f64>::identity(count, count) - &trace) + &outward - inward;
        let hyper_information = |i: usize| 0.25 + 0.5 * trace[(i, i)] + outward[(i, i)];
        let log_variances = Col::from_fn(count * count, |at| {
            let hyper = 0.5 * (hyper_information(at / count) + hyper_information(at % count));
            f64::from(freedom.covariance) / (sums.covariance_information[at] + hyper)
        });
        // Far from the top, likelihoods that are not log-concave may cancel the others'
        // information.
        let information =
            Col::from_fn(count, |i| sums.information[i].max(0.2 * sums.gross_information[i]));
        let to_mean_units = state.to_mean_units.as_diagonal();
        let (mean_root, mean) = (to_mean_units * &root, to_mean_units * &state.mean);
        let mean_squares = mean_root.transpose() * &mean_root;
        let inverse = |matrix: Mat<f64>| {
            let first = count - matrix.nrows();
            Some(
                (matrix + MEAN_PRECISION * mean_squares.get(first.., first..))
                    .llt(Side::Lower)
                    .ok()?
                    .inverse(),
            )
        };
        let diagonal = Mat::from_fn(count, count, |i, j| f64::from(i == j) * information[i]);

        // The ridge is the regression of the covariance's score on the mean's. It is shrunk where
        // the groups are too few to fit it, or say so much that their likelihoods are normal.
        // Scores that vary less than the information says, as those of equal groups do, show none.
        let mut squares = sums.squares;
        for (k, &least) in information.get(count - squares.nrows()..).iter().enumerate() {
            squares[(k, k)] = squares[(k, k)].max(0.5 * least);
        }
        let slopes = inverse(squares)? * sums.products;
        let (last, entries) = slopes.shape();
        let ridge = Mat::from_fn(last, entries, |k, at| {
            let most =
                [count - last + k, at / count, at % count].map(|i| information[i]).into_iter();
            slopes[(k, at)] * (groups - most.fold(0.0, f64::max)).max(0.0)
                / (groups + entries as f64)
        });

        let mean_score = sums.mean_score - MEAN_PRECISION * mean_root.transpose() * &mean;
        let covariance_score =
            (split(&sums.covariance_score, count).1 + hyper_score) * f64::from(freedom.covariance);
        let gradient = join(
            &(whitening.transpose() * &axes * mean_score),
            (&axes * covariance_score * axes.transpose()).as_ref(),
        );
        let mean_variance = inverse(diagonal)?;
        Some(Self {
            groups: groups.round() as usize,
            gradient,
            axes,
            root,
            mean_variance,
            log_variances,
            ridge,
        })
    }

    /// The whitened covariance of the prior's mean, by Laplace's approximation.
    pub fn mean_covariance(&self) -> Mat<f64> {
        let along_ridge = &self.ridge * self.log_variances.as_diagonal() * self.ridge.transpose();
        let last = self.last(&self.axes);
        &self.axes * &self.mean_variance * self.axes.transpose()
            + last * along_ridge * last.transpose()
    }

    /// How the best mean moves, to first order, when this is added to the whitened covariance.
    pub fn recentring(&self, extra: &Mat<f64>) -> Col<f64> {
        -self.last(&self.root) * (&self.ridge * self.entries(extra.as_ref()))
    }

    /// The columns that belong to the ridge's axes.
    fn last<'a>(&self, columns: &'a Mat<f64>) -> MatRef<'a, f64> {
        columns.get(.., columns.ncols() - self.ridge.nrows()..)
    }

    /// Those of a whitened matrix, along the axes.
    fn entries(&self, matrix: MatRef<f64>) -> Col<f64> {
        join(&Col::zeros(0), (self.axes.transpose() * matrix * &self.axes).as_ref())
    }
}

impl Survey for Score {
    fn gradient(&self) -> &Col<f64> {
        &self.gradient
    }

    fn solve(&self, gradient: &Col<f64>) -> Col<f64> {
        let (size, count) = self.axes.shape();
        let (mean, covariance) = split(gradient, size);
        let (root, last) = (&self.root, self.last(&self.root));
        let entries = self.entries(covariance) - self.ridge.transpose() * (last.transpose() * mean);
        let logs = self.log_variances.as_diagonal() * entries;
        join(
            &(root * (&self.mean_variance * (root.transpose() * mean))
                - last * (&self.ridge * &logs)),
            (&self.axes * split(&logs, count).1 * self.axes.transpose()).as_ref(),
        )
    }

    fn groups(&self) -> usize {
        self.groups
    }
}
