//! The default prior: standardised slopes are Normal(0, 1/λ), and λ is integrated out.
//!
//! The sd of the whole predictor, were the columns independent, is log-normal around that of the
//! noise, or under a log link around 1.

use faer::Mat;

use crate::inference::rounds::GaussianPrior;

/// The sd of ln λ, which is twice that of the log of the predictor's sd.
pub const WIDTH: f64 = 2.0;
/// The intercept's prior sd, at the columns' means.
pub const INTERCEPT_SD: f64 = 10.0;

/// The prior of t = ln λ, for so many terms.
#[derive(Clone, Copy)]
pub struct Hyperprior {
    pub centre: f64,
}

impl Hyperprior {
    pub fn new(terms: usize, noise: f64) -> Self {
        Self { centre: (terms.max(1) as f64 / noise).ln() }
    }

    #[inline(always)]
    pub fn log_density(self, t: f64) -> f64 {
        -0.5 * ((t - self.centre) / WIDTH).powi(2)
    }

    pub fn slope(self, t: f64) -> f64 {
        (self.centre - t) / (WIDTH * WIDTH)
    }

    /// The first node, the step and the count of a grid that reaches `depth` below the centre.
    pub fn grid(self, slopes: usize, depth: f64) -> (f64, f64, usize) {
        // The posterior of t has an sd of at least √(2/slopes), which the trapezoid rule must
        // resolve.
        let step = (1.6 / slopes as f64).sqrt().min(0.6);
        (self.centre - depth, step, ((depth + 6.0 * WIDTH) / step) as usize)
    }
}

/// Which coefficients share the scale.
#[derive(Clone)]
pub struct Hierarchical {
    pub hyperprior: Hyperprior,
    pub is_slope: Vec<bool>,
    pub mean: Vec<f64>,
}

impl Hierarchical {
    /// The prior at this t.
    pub fn at(&self, t: f64) -> GaussianPrior {
        let root = |j: usize| if self.is_slope[j] { (0.5 * t).exp() } else { INTERCEPT_SD.recip() };
        let size = self.mean.len();
        let root = Mat::from_fn(size, size, |i, j| if i == j { root(j) } else { 0.0 });
        GaussianPrior { mean: self.mean.clone(), root }
    }

    pub fn slopes(&self) -> usize {
        self.is_slope.iter().filter(|&&slope| slope).count()
    }

    /// The joint log prior and its derivative by t. Turns the gradient of a loss into that of the
    /// log posterior, unless it is empty.
    pub fn combine(&self, point: &[f64], t: f64, gradient: &mut [f64]) -> (f64, f64) {
        let (precisions, mut squares) = ([INTERCEPT_SD.powi(-2), t.exp()], [0.0; 2]);
        for (j, &slope) in self.is_slope.iter().enumerate() {
            let (distance, precision) = (point[j] - self.mean[j], precisions[usize::from(slope)]);
            squares[usize::from(slope)] += precision * distance * distance;
            if let Some(entry) = gradient.get_mut(j) {
                *entry = -*entry - precision * distance;
            }
        }
        let count = self.slopes() as f64;
        let value = 0.5 * (count * t - squares[0] - squares[1]) + self.hyperprior.log_density(t);
        (value, 0.5 * (count - squares[1]) + self.hyperprior.slope(t))
    }
}
