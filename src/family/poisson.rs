use super::direct::{Direct, ShapeRate, count_discrepancy, direct_methods};
use super::fixed;
use super::integrated::{Frame, Joint, Model, Point, Sample, Shortcut};
use super::{Block, Layout, Method, Size, Status, Summarizer, interleave};
use crate::distribution::{self, Distribution, NegativeBinomial, Range};
use crate::inference::{Domain, Nodes, Posterior};
use crate::numeric::elementary::exp_gap;
use crate::numeric::vector::add_each;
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

impl Summarizer for Poisson {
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
}

impl Direct for Poisson {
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

/// The statistics are the events, and their mean at `v` = 0.
impl Model for Poisson {
    type Latent = distribution::Poisson;

    const SUPPORT: Range = Range::COUNTS;
    const SIZE: Option<Size> = Some(Size::Exposure);

    direct_methods!();

    #[inline(always)]
    fn domains(&self) -> &'static [Domain] {
        &[Domain::Positive]
    }

    fn frame(&self, typical: f64, _spread: f64) -> Frame {
        Frame::counts(typical.ln(), 1.0)
    }

    #[inline(always)]
    fn free(&self, frame: &Frame, _u: f64, v: f64) -> [f64; 2] {
        [frame.origin + v, 0.0]
    }

    fn point(&self, frame: &Frame, free: [f64; 2]) -> Point {
        (0.0, free[0] - frame.origin)
    }

    #[inline(always)]
    fn default_prior(&self, _: &Frame, _u: f64, v: f64) -> [f64; 2] {
        [0.5 * v, 0.0]
    }

    fn latent(&self, frame: &Frame, _u: f64, v: f64, exposure: f64) -> Self::Latent {
        distribution::Poisson { mean: (frame.origin + v).exp() * exposure }
    }

    #[inline(always)]
    fn growth(&self, _du: f64, dv: f64) -> f64 {
        dv
    }

    fn is_enough(&self, count: f64) -> bool {
        count > 0.0
    }

    fn read_summary(&self, summary: &[f64], fallback: Frame) -> Sample {
        let [n, events, exposure] = fixed(summary);
        if exposure == 0.0 {
            return Sample::summarized(fallback, 0.0, 0.0, [0.0; 4]);
        }
        let frame = Frame::counts(((events + 0.5) / exposure).ln(), exposure / n);
        Sample::summarized(frame, n, 0.0, [events, events + 0.5, 0.0, 0.0])
    }

    fn add_summary_likelihood(&self, sample: &Sample, u: &[f64], v: &[f64], out: &mut [f64]) {
        let [events, mean, ..] = sample.statistics.unwrap_or_default();
        add_each(
            u,
            v,
            out,
            #[inline(always)]
            move |_, v| (events - mean) * v - mean * exp_gap(v),
        );
    }

    fn shortcut(&self, sample: &Sample, prior: &Joint) -> Option<Shortcut> {
        Shortcut::of_rate(sample, prior, 1.0)
    }

    fn project(&self, _: &Frame, nodes: &Nodes) -> Option<Point> {
        let (mean, excess) = nodes.mean_and_excess();
        Some((0.0, mean + excess))
    }

    fn width(&self, frame: &Frame, _u: f64, v: f64) -> f64 {
        ((frame.origin + v).exp() * frame.size).sqrt().recip().min(2.0)
    }
}
