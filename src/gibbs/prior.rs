use crate::linear::Design;
use crate::posterior::rounds::Anchor;
use crate::posterior::sampling::Gaussian;
use crate::runtime::Stream;

/// The default prior's sd of a standardised coefficient, in sds of the response.
const REGRESSION_WIDTH: f64 = 10.0;
/// The same in units of the margin.
const MARGIN_WIDTH: f64 = 5.0;

/// A proper prior on the free coordinates.
#[derive(Clone, Debug)]
pub struct Prior {
    pub gaussian: Gaussian,
    pub anchor: Anchor,
}

impl Prior {
    /// For a Gaussian with an upper triangular factor.
    pub fn new(gaussian: Gaussian) -> Self {
        Self { anchor: Anchor::new(&gaussian), gaussian }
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

    pub fn draw(&self, rng: &mut Stream, out: &mut [f64]) {
        self.gaussian.draw(rng, out);
    }

    pub fn log_density(&self, point: &[f64]) -> f64 {
        self.anchor.log_density(point)
    }
}
