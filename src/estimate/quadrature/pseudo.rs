//! The predictive as weighted pseudo-data. D is then their log likelihood, and the estimate their
//! maximum likelihood estimate: the paper's section 3.1, with quadrature in place of draws.

use super::density::{LogPosterior, inner_precision};
use crate::distribution::Univariate;
use crate::family::{Censored, Exact, Frame, Method, Point, Prior, Sample, ScalarFamily, Window};
use crate::inference::{Centre, Line, Nodes, Precision, find_peak, thinned};
use crate::numeric::elementary::{exp_gap, exp_m1, ln, ln_1m_exp, logistic, softplus};
use crate::numeric::vector::inlined;

/// A predictive's tails are powers, so its nodes thin out sooner than a posterior's.
const PREDICTIVE: Precision =
    Precision { depth: 13.0, mismatch: 0.02, bend: 2.5, ..Precision::FAST };

struct Pseudo {
    sample: Sample,
    /// The predictive's log density at each exact row.
    log_densities: Vec<f64>,
}

impl Window {
    /// Squeezes the real line into the window, bending over about `scale` at either end.
    /// Returns the image and its derivative.
    fn squeeze(self, x: f64, scale: f64) -> (f64, f64) {
        let (above_low, above_high) = ((x - self.low) / scale, (x - self.high) / scale);
        let y = match (above_low < 0.0, above_high > 0.0) {
            (true, _) => self.low + scale * (softplus(above_low) - softplus(above_high)),
            (_, true) => self.high - scale * (softplus(-above_high) - softplus(-above_low)),
            _ => x + scale * (softplus(-above_low) - softplus(above_high)),
        };
        (y, -logistic(above_low) * logistic(-above_high) * exp_m1((self.low - self.high) / scale))
    }

    /// What `squeeze` takes to this centre, or to the nearest place well inside the window.
    fn unsqueeze(self, Centre { at, unit }: Centre, scale: f64) -> Centre {
        let margin = unit.min(0.25 * (self.high - self.low));
        let y = at.max(self.low + margin).min(self.high - margin);
        let at =
            y + scale * (ln_1m_exp((self.low - y) / scale) - ln_1m_exp((y - self.high) / scale));
        Centre { at, unit: unit / self.squeeze(at, scale).1 }
    }
}

impl Pseudo {
    fn new(
        family: &impl ScalarFamily,
        frame: &Frame,
        nodes: &Nodes,
        window: Window,
        precision: Precision,
    ) -> Option<Self> {
        let [u, v] = nodes.average(inlined!(|u, v| [u, v]));
        let (centre, scale) = family.latent(frame, u, v, frame.size).bulk();
        // A normal's sd is about 1.2 times its mean absolute deviation.
        let scale = scale.hypot(1.2 * nodes.average(inlined!(move |_, at| [(at - v).abs()]))[0]);
        // A bend that is far wider than the narrowest peak would round it away. At an end that is
        // very far out, the bend is itself rounded away, where there is no mass to miss.
        let bend = nodes.centres.iter().map(|centre| 1e3 * centre.unit).fold(scale, f64::min);
        let ends = [window.low, window.high].into_iter().filter(|end| end.abs() < 1e12 * bend);
        let place =
            |x: f64| if window == Window::OPEN { (x, 1.0) } else { window.squeeze(x, bend) };
        // The line covers the density times a bound on the terms of D, which is taken out below.
        let bound = |y: f64| 1.0 + family.term_size(0.0, 0.0, (y - centre) / scale);
        let mut density = |x: &[f64], out: &mut [f64]| {
            let (y, slopes): (Vec<f64>, Vec<f64>) = x.iter().map(|&x| place(x)).unzip();
            family.mixture_density(frame, nodes, &y, out);
            out.iter_mut()
                .zip(y.iter().zip(slopes))
                .for_each(|(out, (&y, slope))| *out = ln(*out * slope * bound(y)));
        };
        let line = if nodes.centres.is_empty() {
            Line::trace(&mut density, centre.clamp(window.low, window.high), scale, precision)?
        } else {
            let peaks = nodes.centres.iter().map(|&centre| window.unsqueeze(centre, bend));
            let centres = thinned(peaks.chain(ends.map(|at| Centre { at, unit: bend })));
            Line::trace_around(&mut density, &centres, precision)?
        };
        let (mut pseudo, mass) =
            (Self { sample: Sample::default(), log_densities: Vec::new() }, line.log_mass().exp());
        for (index, (x, share)) in
            line.weighted_nodes().enumerate().filter(|(_, node)| node.1 > 0.0)
        {
            let (value, slope) = place(x);
            let weight = mass * share / bound(value);
            pseudo.sample.exact.push(Exact { value, weight, size: 1.0 });
            pseudo.log_densities.push(ln(weight / (slope * line.spacing(index))));
        }
        for (low, high) in [(f64::NEG_INFINITY, window.low), (window.high, f64::INFINITY)]
            .into_iter()
            .filter(|(low, high)| low < high)
        {
            let members =
                nodes.u.iter().zip(&nodes.v).map(|(&u, &v)| family.latent(frame, u, v, frame.size));
            let weight = members
                .zip(&nodes.weights)
                .map(|(member, weight)| weight * member.log_interval(low, high).exp())
                .sum();
            pseudo.sample.censored.extend((weight > 0.0).then_some(Censored { low, high, weight }));
        }
        (pseudo.sample.frame, pseudo.sample.start) =
            (*frame, (u + (scale / family.latent(frame, u, v, frame.size).bulk().1).ln(), v));
        Some(pseudo)
    }
}

pub fn project(
    family: &impl ScalarFamily,
    frame: &Frame,
    nodes: &Nodes,
    window: Window,
) -> Option<Point> {
    let mut sample =
        Pseudo::new(family, frame, nodes, window, inner_precision(family, PREDICTIVE))?.sample;
    // The exact rows weigh one in all, as the solver's tolerances suppose.
    let total: f64 = sample.exact.iter().map(|row| row.weight).sum();
    sample.exact.iter_mut().for_each(|row| row.weight /= total);
    sample.censored.iter_mut().for_each(|row| row.weight /= total);
    sample.count = 1.0;
    let likelihood = LogPosterior::new(family, &sample, Prior::DEFAULT, Method::Mle);
    // The error that is left is about the square of the tolerance.
    find_peak(&likelihood, 1e-4).map(|peak| (peak.u, peak.v))
}

/// The divergence from the predictive to the member at `estimate`.
pub fn divergence(
    family: &impl ScalarFamily,
    frame: &Frame,
    nodes: &Nodes,
    window: Window,
    estimate: Point,
) -> Option<f64> {
    let precision =
        inner_precision(family, Precision { bend: PREDICTIVE.bend, step: 0.25, ..Precision::FINE });
    let Pseudo { sample, log_densities } = Pseudo::new(family, frame, nodes, window, precision)?;
    let rows = sample.exact.iter().zip(log_densities);
    if let Some(expected) =
        family.expected_log_density(frame, nodes, estimate).filter(|_| window == Window::OPEN)
    {
        return Some(
            (rows.map(|(row, log_h)| row.weight * log_h).sum::<f64>() - expected).max(0.0),
        );
    }
    // h·ln(h/f) − h + f has the same total, and is never negative, so nothing cancels.
    let member = family.latent(frame, estimate.0, estimate.1, frame.size);
    let inside: f64 =
        rows.map(|(row, log_h)| row.weight * exp_gap(member.log_density(row.value) - log_h)).sum();
    let beyond = sample
        .censored
        .iter()
        .map(|row| row.weight * exp_gap(member.log_interval(row.low, row.high) - row.weight.ln()));
    let (first, last) = (sample.exact.first()?.value, sample.exact.last()?.value);
    let missed = [(window.low, first), (last, window.high)]
        .map(|(low, high)| if low < high { member.log_interval(low, high).exp() } else { 0.0 });
    Some(inside + beyond.sum::<f64>() + missed[0] + missed[1])
}
