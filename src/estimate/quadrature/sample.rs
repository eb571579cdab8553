//! From a group's summary to the sample that quadrature works on.

use std::borrow::Cow;

use super::Quadrature;
use super::project::constrain;
use crate::family::*;

/// The frame around the member at the prior's centre.
pub fn frame_at_prior(family: &impl ScalarFamily, prior: Prior) -> Frame {
    let member = family.member(&constrain(family.domains(), prior.centre(family.domains())), 1.0);
    let (typical, spread) = member.univariate().map_or((f64::NAN, 1.0), |member| member.bulk());
    let is_usable = family.support().contains(typical) && typical != 0.0 && spread > 0.0;
    // A half suits a share, a positive number and a mean count alike.
    family.frame(if is_usable { typical } else { 0.5 }, spread)
}

impl<F: ScalarFamily> Quadrature<F> {
    /// The sufficient statistics, unless the family has none or the censored rows need more.
    pub(super) fn statistics<'a>(&self, summary: &'a [f64]) -> Option<Cow<'a, [f64]>> {
        let sufficient = self.family.sufficient()?;
        if !self.censoring.present {
            return Some(summary.into());
        }
        let fits = |row: Row| match sufficient.takes_censored() {
            true => row.is_exact() || row.upper == f64::INFINITY,
            false => row.is_exact() && !self.is_late(&row),
        };
        // Only a family without memory summarises censored rows, and then the time at risk counts.
        let at_risk = |row: Row| match self.is_late(&row) {
            true => Row { value: row.value - row.entry, upper: row.upper - row.entry, ..row },
            false => row,
        };
        let rows = || self.list.rows(summary);
        rows().all(fits).then(|| summarize_rows(sufficient, rows().map(at_risk)).into())
    }

    pub(super) fn sample(&self, summary: &[f64], fallback: Frame) -> Sample {
        let mut sample = match self.family.sufficient().zip(self.statistics(summary)) {
            None if self.censoring.present => self.read_partial(summary, fallback),
            None => self.family.read_rows(self.list.rows(summary).collect(), fallback),
            Some((family, summary)) if summary[0] > 0.0 => family.sample(&summary, fallback),
            Some(_) => return Sample::empty(fallback),
        };
        self.exclude_zero(&mut sample, summary[0]);
        self.family.improve_start(&mut sample);
        sample
    }

    /// The sample, pooled if it is to be integrated, and with the window of its horizons.
    pub(super) fn prepare(&self, group: Group, method: Method) -> Sample {
        let mut summary = Cow::from(group.summary);
        if self.row_weight != 1.0 && method != Method::Mle {
            Family::summarizer(self).reweigh(summary.to_mut(), self.row_weight);
        }
        let (mut sample, support) = (self.sample(&summary, self.fallback), self.family.support());
        let needs_frame =
            sample.count == 0.0 || (self.has_spread() && !support.whole && !sample.has_spread);
        if let Some(&own) = group.prior.filter(|_| needs_frame) {
            sample = self.sample(&summary, frame_at_prior(&self.family, Prior::Joint(own)));
        }
        if support.whole {
            // A horizon could leave too few values to fix two parameters, and D is finite without.
            return sample;
        } else if method == Method::Mpd {
            sample.pool();
        }
        let latent = |horizon: f64| match horizon {
            _ if horizon <= support.low => f64::NEG_INFINITY,
            _ if horizon >= support.high => f64::INFINITY,
            _ => sample.frame.link.forward(horizon),
        };
        // A horizon applies on a side where the group is censored, and to a group without rows.
        let given = |side: usize, own: f64| {
            let applies = own.is_finite() || group.summary[0] == 0.0;
            self.censoring.horizons[side].filter(|_| applies).map(latent)
        };
        let own = sample.window;
        let (low, high) = (given(0, own.low), given(1, own.high));
        sample.window = Window { low: low.unwrap_or(own.low), high: high.unwrap_or(own.high) };
        // A horizon that comes from the data gives way where it would leave nothing to predict.
        match (sample.window.low < sample.window.high, low, high) {
            (false, None, _) => sample.window.low = f64::NEG_INFINITY,
            (false, _, None) => sample.window.high = f64::INFINITY,
            _ => {}
        }
        sample
    }
}
