use std::f64::consts::PI;

use super::{Part, Space};
use crate::inference::rounds::GaussianPrior;
use crate::inference::sampling::Gaussian;
use crate::inference::{Domain, ScalarPrior};
use crate::linear::Design;

/// The default prior's sd of a standardised coefficient, in sds of the response.
const REGRESSION_WIDTH: f64 = 10.0;
/// The same in units of the margin.
const MARGIN_WIDTH: f64 = 5.0;

/// A proper prior on the free coordinates: a Gaussian, from which the rounds and SMC start, times
/// whatever the priors of single coordinates add to it.
#[derive(Clone, Debug)]
pub struct Prior {
    pub gaussian: Gaussian,
    /// The same Gaussian, by the root of its precision.
    pub information: GaussianPrior,
    /// Unless the free coordinates are the parameters themselves.
    pub space: Option<Space>,
    own: Vec<(usize, ScalarPrior, Domain)>,
}

impl Prior {
    /// For a Gaussian with an upper triangular factor.
    pub fn new(gaussian: Gaussian) -> Self {
        Self { information: GaussianPrior::new(&gaussian), gaussian, space: None, own: Vec::new() }
    }

    /// Independent coordinates: each has its `given` prior, or else the mean and sd in `weak`.
    pub fn independent(
        space: Space,
        given: &[Option<ScalarPrior>],
        mut weak: Vec<(f64, f64)>,
    ) -> Self {
        let mut own = Vec::new();
        for (j, (part, prior)) in space.coordinates().zip(given).enumerate() {
            let (Part::Scalar(domain), &Some(prior)) = (part, prior) else { continue };
            weak[j] = match (prior, domain) {
                (ScalarPrior::Normal { mean, sd }, Domain::Real) => (mean, sd),
                _ => {
                    own.push((j, prior, domain));
                    let centre = prior.centre(domain);
                    // Half as wide again as the curvature says, so that it covers a skewed prior.
                    let width = 1.5 / prior.derivatives(domain, centre).1.max(0.0).sqrt();
                    (centre, part.cap(width))
                }
            };
        }
        let (mean, sd): (Vec<f64>, Vec<f64>) = weak.into_iter().unzip();
        let plain = space.coordinates().all(|part| part == Part::Scalar(Domain::Real));
        Self {
            space: (!plain).then_some(space),
            own,
            ..Self::new(Gaussian::independent(mean, &sd))
        }
    }

    /// Independent and wide on the standardised coefficients, so that it follows the data's units.
    pub fn weak(design: &Design, classifies: bool) -> Self {
        let unit = |(mean, sd): (f64, f64)| {
            [sd, mean.abs()].into_iter().find(|&unit| unit > 0.0).unwrap_or(1.0)
        };
        let response = design.spread(design.y.iter().copied());
        let (centre, width) = if classifies {
            (0.0, MARGIN_WIDTH)
        } else {
            (response.0, REGRESSION_WIDTH * unit(response))
        };
        let columns: Vec<_> = (0..design.size).map(|j| design.spread(design.column(j))).collect();
        let sd: Vec<f64> = columns.iter().map(|&column| width / unit(column)).collect();
        let mut gaussian = Gaussian::independent(vec![0.0; design.size], &sd);
        if design.intercept {
            gaussian.mean[0] = centre;
            (1..design.size).for_each(|j| gaussian.factor[(0, j)] = -columns[j].0 * sd[j]);
        }
        Self::new(gaussian)
    }

    pub fn size(&self) -> usize {
        self.gaussian.size()
    }

    /// The log of the prior's ratio to its Gaussian, up to a constant.
    pub fn excess(&self, point: &[f64]) -> f64 {
        let term = |&(j, prior, domain): &(usize, ScalarPrior, Domain)| {
            let standard = (point[j] - self.information.mean[j]) * self.information.root[(j, j)];
            // An angle's prior covers one turn.
            let outside =
                domain == Domain::Angle && (point[j] - self.information.mean[j]).abs() > PI;
            if outside {
                f64::NEG_INFINITY
            } else {
                prior.log_density(domain, point[j]) + 0.5 * standard * standard
            }
        };
        self.own.iter().map(term).sum()
    }

    /// Adds a multiple of the gradient of `excess` to each row of `gradients`.
    pub fn add_excess_slopes(&self, points: &[f64], multiple: f64, gradients: &mut [f64]) {
        for (point, gradient) in points.chunks(self.size()).zip(gradients.chunks_mut(self.size())) {
            for &(j, prior, domain) in &self.own {
                let slope =
                    (point[j] - self.information.mean[j]) * self.information.root[(j, j)].powi(2);
                gradient[j] += multiple * (prior.derivatives(domain, point[j]).0 + slope);
            }
        }
    }

    /// Maps rows of free coordinates to rows of parameters.
    pub fn constrain(&self, points: &[f64]) -> Vec<f64> {
        self.space.as_ref().map_or_else(|| points.to_vec(), |space| space.constrain(points))
    }
}
