//! The engine of a family that has formulas for everything.

use super::{Answer, Batch, Engine};
use crate::distribution::Distribution;
use crate::family::{ClosedForm, Family, Group, Implicit, Layout, Method};
use crate::inference::Posterior;
use crate::runtime::{Job, Result, Status};

pub struct Closed<F>(pub F);

impl<F: Family + ClosedForm> Engine for Closed<F> {
    fn family(&self) -> &dyn Family {
        &self.0
    }

    fn layout(&self) -> Layout {
        self.0.summarizer().layout()
    }

    fn estimate_all(
        &self,
        _: &Job,
        batch: Batch,
        method: Method,
        rows: &mut [f64],
        statuses: &mut [Status],
    ) -> Result<()> {
        self.0.estimate_all(batch.summaries, method, rows, statuses);
        Ok(())
    }

    fn posterior(&self, _: &Job, group: Group) -> Answer<Box<dyn Posterior>> {
        Ok(self.0.posterior(group.summary))
    }

    fn predictive(&self, _: &Job, group: Group, size: f64) -> Answer<Box<dyn Distribution>> {
        Ok(self.0.predictive(group.summary, size))
    }

    fn discrepancy(&self, _: &Job, group: Group, params: &[f64]) -> Answer<f64> {
        Ok(self.0.discrepancy(group.summary, params))
    }

    fn implicit(&self) -> Option<&dyn Implicit> {
        self.0.implicit()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::estimate::testing::{VALUES, assert_close, estimate, summarize};
    use crate::family::{Categorical, MultivariateNormal};

    #[test]
    fn a_categorical_adds_its_prior_to_the_counts() {
        let engine = Closed(Categorical { prior: vec![0.5; 3] });
        let summary = summarize(&engine, &[0.0, 2.0, 2.0], None);
        let expected = [1.5 / 4.5, 0.5 / 4.5, 2.5 / 4.5];
        assert_close(&estimate(&engine, &summary, Method::Mpd).unwrap(), &expected, 1e-15);
    }

    /// The predictive's variance is the sum of squares times (n + 1)/(n·(n − 3)).
    #[test]
    fn one_component_has_the_variance_of_students_predictive() {
        let engine = Closed(MultivariateNormal::new(1, None).unwrap());
        let mean = VALUES.iter().sum::<f64>() / 8.0;
        let squares: f64 = VALUES.iter().map(|x| (x - mean).powi(2)).sum();
        let found = estimate(&engine, &summarize(&engine, &VALUES, None), Method::Mpd).unwrap();
        assert_close(&found, &[mean, squares * 9.0 / 40.0], 1e-14);
    }
}
