use super::{
    Block, Family, Layout, Method, ShapeRate, Size, Status, count_discrepancy, interleave,
};
use crate::distribution::{self, Distribution, NegativeBinomial, Range};
use crate::posterior::Posterior;
use crate::project::NaturalForm;

const JEFFREYS: ShapeRate = ShapeRate { shape: 0.5, rate: 0.0 };

/// The summary is `[n, events, exposure]`.
pub struct Poisson {
    pub prior: Option<ShapeRate>,
}

impl Poisson {
    #[inline(always)]
    fn belief(&self, summary: &[f64]) -> ShapeRate {
        self.prior.unwrap_or(JEFFREYS).update(summary[1], summary[2])
    }
}

impl Family for Poisson {
    #[inline(always)]
    fn layout(&self) -> Layout {
        Layout { size: Some(Size::Exposure), ..Layout::scalar(Range::COUNTS, 3, 1) }
    }

    fn summarize(&self, block: &Block, summaries: &mut [f64]) {
        let (counts, exposures) =
            (block.counts(), block.sizes.as_ref().map(|sizes| block.totals(sizes)));
        interleave(
            [&counts, &block.totals(&block.x), exposures.as_ref().unwrap_or(&counts)],
            summaries,
        );
    }

    #[inline(always)]
    fn estimate(&self, summary: &[f64], method: Method, params: &mut [f64]) -> Status {
        let ShapeRate { shape, rate } = self.belief(summary);
        let (events, exposure) = match method {
            Method::Mpd => (shape, rate),
            Method::Map => ((shape - 1.0).max(0.0), rate),
            Method::Mle => (summary[1], summary[2]),
        };
        params[0] = events / exposure;
        Status::Ok
            .unless(exposure == 0.0, Status::TooFew)
            .unless(exposure.is_infinite(), Status::OutOfRange)
    }

    fn distribution(&self, params: &[f64], exposure: f64) -> Option<Box<dyn Distribution>> {
        Some(Box::new(distribution::Poisson { mean: params[0] * exposure }))
    }

    fn posterior(&self, summary: &[f64]) -> Option<Box<dyn Posterior>> {
        let ShapeRate { shape, rate } = self.belief(summary).proper()?;
        Some(Box::new(distribution::gamma(shape, rate)))
    }

    fn predictive(&self, summary: &[f64], exposure: f64) -> Option<Box<dyn Distribution>> {
        let ShapeRate { shape, rate } = self.belief(summary).proper()?;
        Some(Box::new(NegativeBinomial { shape, mean: shape * (exposure / rate) }))
    }

    fn discrepancy(&self, summary: &[f64], params: &[f64]) -> Option<f64> {
        count_discrepancy(
            self,
            summary,
            params,
            if summary[2] > 0.0 { summary[2] / summary[0] } else { 1.0 },
        )
    }

    fn natural_form(&self) -> Option<&dyn NaturalForm> {
        Some(self)
    }
}

/// At unit exposure the statistic is x, θ is −ln rate, and ψ is 1/x!.
impl NaturalForm for Poisson {
    fn dimension(&self) -> usize {
        1
    }

    fn cumulants(&self, theta: &[f64], mean: &mut [f64], covariance: &mut [f64]) -> f64 {
        let rate = (-theta[0]).exp();
        (mean[0], covariance[0]) = (rate, rate);
        rate
    }

    fn start(&self, moments: &[f64]) -> Option<Vec<f64>> {
        (moments[0] > 0.0).then(|| vec![0.0])
    }
}
