//! The search for a posterior's other peaks. There are two causes of them: a prior that the data
//! contradict, and clusters of rows in a family with heavy tails.

use super::LogPosterior;
use crate::family::{Method, Point, Prior, ScalarFamily};
use crate::inference::{Peak, Plane, Precision, ScalarPrior, find_peaks, heights};

/// A prior that is this many nats lower at the data than at its centre may make a peak of its own.
const CONFLICT: f64 = 8.0;
/// Beyond the depth of the finest quadrature, a peak holds nothing.
const DEPTH: f64 = Precision::FINE.depth;

impl<F: ScalarFamily> LogPosterior<'_, F> {
    /// The peaks that matter, greatest first, or none where only one is possible.
    pub(super) fn search_peaks(&self) -> Vec<Peak> {
        let mut starts = self.starts_at_prior();
        if self.family.peaks().clusters().is_none_or(|clusters| clusters.has_one_peak()) {
            let spreads = starts.iter().map(|start| start.0).chain([self.start.0]);
            let ridges: Vec<Point> = spreads.flat_map(|u| self.ridges(u)).collect();
            starts.extend(ridges);
        } else {
            let neighbours = self.landmarks.array_windows();
            starts.extend(neighbours.map(|&[low, high]| ((high - low).ln(), low.midpoint(high))));
        }
        if starts.is_empty() {
            return Vec::new();
        }
        starts.insert(0, self.start);
        let size =
            if self.method == Method::Mpd { Peak::log_mass } else { |peak: &Peak| peak.height };
        let mut peaks = find_peaks(self, &starts);
        peaks.sort_by(|a, b| size(b).total_cmp(&size(a)));
        let floor = peaks.first().map_or(0.0, size) - DEPTH;
        peaks.retain(|peak| size(peak) >= floor);
        peaks
    }

    /// For each prior that the data contradict, the point at its centre, and the same point with a
    /// spread that reaches from there to the data.
    fn starts_at_prior(&self) -> Vec<Point> {
        let (Prior::Each(priors), true) = (self.prior, self.method != Method::Mle) else {
            return Vec::new();
        };
        let (family, frame, (u, v)) = (self.family, &self.sample.frame, self.start);
        let moved = |(index, prior): (usize, Option<ScalarPrior>)| {
            let (prior, domain, mut free) =
                (prior?, family.domains()[index], family.free(frame, u, v));
            let own = std::mem::replace(&mut free[index], prior.centre(domain));
            let gain = prior.log_density(domain, free[index]) - prior.log_density(domain, own);
            (gain > CONFLICT).then(|| family.point(frame, free))
        };
        let moved = priors.into_iter().enumerate().filter_map(moved);
        moved.flat_map(|at| [at, (at.0.exp().hypot(at.1 - v).ln(), at.1)]).collect()
    }

    /// The landmarks that stand above their neighbours at this spread, if there are several. Under
    /// the default prior, such ridges all lead to one peak.
    fn ridges(&self, u: f64) -> Vec<Point> {
        if self.landmarks.is_empty() || self.method == Method::Mle || self.prior.is_default() {
            return Vec::new();
        }
        let heights = heights(self, u, self.landmarks.iter().copied(), false);
        // The more rows, the further a landmark may lie below its ridge.
        let floor = heights.iter().copied().fold(f64::MIN, f64::max) - DEPTH - 0.1 * self.count();
        let stands_out = |&index: &usize| {
            let around = &heights[index.saturating_sub(1)..heights.len().min(index + 2)];
            around.iter().chain([&floor]).all(|&other| heights[index] >= other)
        };
        let ridges: Vec<Point> =
            (0..heights.len()).filter(stands_out).map(|index| (u, self.landmarks[index])).collect();
        if ridges.len() > 1 || u != self.start.0 { ridges } else { Vec::new() }
    }
}
