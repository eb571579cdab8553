//! The engine for a posterior that somebody else has sampled.

use std::sync::Arc;

use super::{Answer, Batch, Engine, sampling};
use crate::distribution::{Distribution, Moments, no_sum, sum};
use crate::family::{Family, Group, Layout, Method, Size, Summarizer};
use crate::inference::{Draws, Posterior};
use crate::project::HEAVY_TAIL;
use crate::runtime::{Error, Job, Result, Status, settle};

/// A summary is the number of draws, and then the draws.
pub struct GivenDraws {
    pub engine: Arc<dyn Engine>,
    pub count: usize,
}

impl GivenDraws {
    fn draws(&self, group: Group) -> Draws {
        Draws::new(self.layout().params, group.summary[1..].to_vec(), vec![1.0; self.count])
    }
}

impl Engine for GivenDraws {
    fn family(&self) -> &dyn Family {
        self.engine.family()
    }

    fn layout(&self) -> Layout {
        let layout = self.engine.layout();
        Layout { summary: 1 + self.count * layout.params, per_row: 0, notes: 0, ..layout }
    }

    fn estimate_all(
        &self,
        job: &Job,
        batch: Batch,
        _: Method,
        rows: &mut [f64],
        statuses: &mut [Status],
    ) -> Result<()> {
        batch.estimate_each(self.layout(), rows, statuses, |group, params| {
            Ok(match settle(self.family().project(job, &self.draws(group), params))? {
                Ok(error) if error.tail > HEAVY_TAIL => Status::Diverges,
                outcome => outcome.err().unwrap_or_default().unless_infinite(params),
            })
        })
    }

    fn posterior(&self, _: &Job, group: Group) -> Answer<Box<dyn Posterior>> {
        Ok(Some(Box::new(self.draws(group))))
    }

    fn predictive(&self, _: &Job, group: Group, size: f64) -> Answer<Box<dyn Distribution>> {
        Ok(self.family().mixture(&self.draws(group), size))
    }

    fn sum(&self, _: &Job, group: Group, size: f64, k: u32) -> Answer<Box<dyn Distribution>> {
        let draws = self.draws(group);
        let members = draws.rows().map(|(_, params)| self.family().member(params, size));
        let Some(members) = members.collect::<Option<Vec<_>>>() else { return Ok(None) };
        let weight = (self.count as f64).recip();
        let lent = members.iter().map(|own| Some((weight, own.univariate()?)));
        sum(&lent.collect::<Option<Vec<_>>>().ok_or_else(no_sum)?, k).map(Some)
    }

    fn sum_moments(&self, _: &Job, group: Group, size: f64, k: u32) -> Answer<Vec<Moments>> {
        sampling::sum_moments(self.family(), &self.draws(group), size, k).map(Some)
    }

    fn discrepancy(&self, _: &Job, group: Group, params: &[f64]) -> Answer<f64> {
        Ok(sampling::discrepancy(self.family(), &self.draws(group), params))
    }

    fn summarizer(&self) -> Result<&dyn Summarizer> {
        Err(Error::invalid("a fit that was projected from draws takes no rows"))
    }

    fn default_size(&self, _summary: &[f64]) -> f64 {
        if self.layout().size == Some(Size::Trials) { f64::NAN } else { 1.0 }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::estimate::testing::{assert_close, estimate};
    use crate::estimate::{Scalar, Spec};

    /// The variance of a mixture is the mean of the variances plus the variance of the means.
    #[test]
    fn normals_are_projected_onto_their_mixtures_moments() {
        let engine = Spec::Scalar(Scalar::named("Normal")).engine().unwrap();
        let draws = (0..200).flat_map(|i| [f64::from(i) / 199.0, 2.0]);
        let summary: Vec<f64> = [200.0].into_iter().chain(draws).collect();
        let found = estimate(&GivenDraws { engine, count: 200 }, &summary, Method::Mpd).unwrap();
        assert_close(&found, &[0.5, f64::sqrt(4.0 + 201.0 / 199.0 / 12.0)], 1e-12);
    }
}
