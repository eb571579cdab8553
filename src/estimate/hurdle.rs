//! Zero with some probability, and otherwise a family above zero (Cragg, 1971).
//!
//! The likelihood is the product of a Bernoulli's and the family's. Under independent priors D is
//! then the sum of theirs, so each part has its own engine, posterior and estimate.

use std::ops::Range;
use std::sync::Arc;

use super::{Answer, Batch, Engine};
use crate::distribution::{self, Distribution, Hurdled, Moments};
use crate::family::*;
use crate::inference::{Draws, Posterior};
use crate::project::{NaturalForm, SamplingError};
use crate::runtime::{Error, Job, Result, Status, Stream};

/// A summary is the total weight, the number of listed rows, the Bernoulli's summary, and then
/// the family's.
const ZERO: Range<usize> = 2..6;
const POSITIVE: usize = ZERO.end;
/// A number of values above zero that is less likely than this adds nothing to a total.
const NEGLIGIBLE: f64 = 1e-12;

pub struct Hurdle {
    /// A Bernoulli of whether a value is zero.
    pub zero: Arc<dyn Engine>,
    pub positive: Arc<dyn Engine>,
}

/// The summaries of the zeros and of the other values.
pub fn hurdle_parts(summary: &[f64]) -> Option<[&[f64]; 2]> {
    Some([summary.get(ZERO)?, summary.get(POSITIVE..)?])
}

fn zero_prior(&Joint { hurdle: [mean, inverse_sd], .. }: &Joint) -> Joint {
    Joint { mean: [mean, 0.0], inverse_sd: [inverse_sd, 0.0], correlation: 0.0, hurdle: [0.0; 2] }
}

fn positive_group(group: Group) -> Group {
    Group { summary: &group.summary[POSITIVE..], ..group }
}

impl Hurdle {
    fn parts(&self) -> [&dyn Summarizer; 2] {
        [&self.zero, &self.positive].map(|own| own.family().summarizer())
    }

    /// The layout around that of the family.
    fn around(inner: Layout) -> Layout {
        let support = distribution::Range { low: 0.0, ..inner.support };
        Layout { support, summary: POSITIVE + inner.summary, params: 1 + inner.params, ..inner }
    }

    fn with_zeros<R>(group: Group, work: impl FnOnce(Group) -> R) -> R {
        work(Group { summary: &group.summary[ZERO], prior: group.prior.map(zero_prior).as_ref() })
    }

    /// The predictive probability of each number of values above zero among `k`, from none on.
    fn chances(&self, job: &Job, group: Group, k: u32) -> Result<Vec<f64>> {
        let zeros = Self::with_zeros(group, |own| match k {
            1 => self.zero.predictive(job, own, 1.0),
            _ => self.zero.sum(job, own, 1.0, k),
        })?;
        let zeros = zeros.as_deref().and_then(|own| own.univariate()).ok_or(Status::Diverges)?;
        Ok((0..=k).rev().map(|count| zeros.log_density(count.into()).exp()).collect())
    }
}

impl Summarizer for Hurdle {
    fn layout(&self) -> Layout {
        Self::around(self.parts()[1].layout())
    }

    fn summarize(&self, block: &Block, mut summaries: &mut [f64]) {
        let ([zero, positive], groups) = (self.parts(), block.groups().len());
        let flags = Block {
            x: block.x.iter().map(|&x| f64::from(x == 0.0)).collect(),
            weights: block.weights.as_deref().map(Into::into),
            bounds: block.bounds.clone(),
            ..Block::default()
        };
        let (above, inner) = (block.filtered(|x| x > 0.0), positive.layout());
        let mut zeros = vec![0.0; groups * ZERO.len()];
        let mut others = vec![0.0; groups * inner.summary + above.x.len() * inner.per_row];
        zero.summarize(&flags, &mut zeros);
        positive.summarize(&above, &mut others);
        for (zeros, others) in zeros.chunks(ZERO.len()).zip(inner.records(&others)) {
            let out = summaries.split_off_mut(..POSITIVE + others.len()).expect("there is room");
            (out[0], out[1]) = (zeros[0], if inner.per_row > 0 { others[1] } else { 0.0 });
            out[ZERO].copy_from_slice(zeros);
            out[POSITIVE..].copy_from_slice(others);
        }
    }

    fn merge(&self, summary: &mut [f64], other: &[f64]) {
        let [zero, positive] = self.parts();
        (0..ZERO.start).for_each(|at| summary[at] += other[at]);
        zero.merge(&mut summary[ZERO], &other[ZERO]);
        positive.merge(&mut summary[POSITIVE..], &other[POSITIVE..]);
    }

    fn reweigh(&self, summary: &mut [f64], factor: f64) {
        let [zero, positive] = self.parts();
        summary[0] *= factor;
        zero.reweigh(&mut summary[ZERO], factor);
        positive.reweigh(&mut summary[POSITIVE..], factor);
    }
}

impl Family for Hurdle {
    fn summarizer(&self) -> &dyn Summarizer {
        self
    }

    fn member(&self, params: &[f64], size: f64) -> Option<Box<dyn Distribution>> {
        Hurdled::boxed(
            [params[0], 1.0 - params[0]],
            self.positive.family().member(&params[1..], size)?,
        )
    }

    fn project(&self, _: &Job, _: &Draws, _: &mut [f64]) -> Result<SamplingError> {
        Err(Error::invalid("project a hurdle's two parts on their own"))
    }

    fn natural_form(&self) -> Option<&dyn NaturalForm> {
        None
    }

    /// Each part learns its own prior.
    fn learning(&self) -> Option<Learning<'_>> {
        None
    }
}

impl Engine for Hurdle {
    fn family(&self) -> &dyn Family {
        self
    }

    fn layout(&self) -> Layout {
        Self::around(self.positive.layout())
    }

    fn estimate_all(
        &self,
        job: &Job,
        batch: Batch,
        method: Method,
        rows: &mut [f64],
        statuses: &mut [Status],
    ) -> Result<()> {
        let (layout, count) = (Engine::layout(self), statuses.len());
        let (mut zeros, mut others) = (Vec::new(), Vec::new());
        for summary in layout.records(batch.summaries).take(count) {
            zeros.extend(&summary[ZERO]);
            others.extend(&summary[POSITIVE..]);
        }
        let priors: Vec<Joint> = batch.priors.iter().map(zero_prior).collect();
        let (mut chances, mut found) = (vec![0.0; count], vec![Status::Ok; count]);
        self.zero.estimate_all(
            job,
            Batch { summaries: &zeros, priors: &priors },
            method,
            &mut chances,
            &mut found,
        )?;
        let mut params = vec![0.0; count * (layout.params - 1)];
        self.positive.estimate_all(
            job,
            Batch { summaries: &others, ..batch },
            method,
            &mut params,
            statuses,
        )?;
        let parts = chances.into_iter().zip(params.chunks(layout.params - 1));
        for (row, (chance, params)) in rows.chunks_mut(layout.params).zip(parts) {
            row[0] = chance;
            row[1..].copy_from_slice(params);
        }
        statuses.iter_mut().zip(found).for_each(|(own, zero)| *own = own.unless(true, zero));
        Ok(())
    }

    fn posterior(&self, job: &Job, group: Group) -> Answer<Box<dyn Posterior>> {
        let zero = Self::with_zeros(group, |own| self.zero.posterior(job, own))?;
        let parts = zero.zip(self.positive.posterior(job, positive_group(group))?);
        let size = self.positive.layout().params;
        Ok(parts.map(|(zero, positive)| Box::new(Independent { zero, positive, size }) as _))
    }

    fn predictive(&self, job: &Job, group: Group, size: f64) -> Answer<Box<dyn Distribution>> {
        let chances = self.chances(job, group, 1)?;
        let positive = self.positive.predictive(job, positive_group(group), size)?;
        Ok(positive.and_then(|own| Hurdled::boxed([chances[0], chances[1]], own)))
    }

    fn rough_predictive(
        &self,
        job: &Job,
        group: Group,
        size: f64,
    ) -> Answer<Box<dyn Distribution>> {
        let chances = self.chances(job, group, 1)?;
        let positive = self.positive.rough_predictive(job, positive_group(group), size)?;
        Ok(positive.and_then(|own| Hurdled::boxed([chances[0], chances[1]], own)))
    }

    /// A mixture over the number of values that are not zero.
    fn sum(&self, job: &Job, group: Group, size: f64, k: u32) -> Answer<Box<dyn Distribution>> {
        let (chances, own, mut parts) =
            (self.chances(job, group, k)?, positive_group(group), Vec::new());
        let rest: f64 = chances[1..].iter().sum();
        for (count, chance) in (1..).zip(&chances[1..]).filter(|own| *own.1 > NEGLIGIBLE * rest) {
            let total = match count {
                1 => self.positive.predictive(job, own, size)?,
                _ => self.positive.sum(job, own, size, count)?,
            };
            let Some(total) = total else { return Ok(None) };
            parts.push((chance / rest, total));
        }
        Ok(Hurdled::boxed([chances[0], rest], mix_scalars(parts)))
    }

    /// By the law of total variance, given that number.
    fn sum_moments(&self, job: &Job, group: Group, size: f64, k: u32) -> Answer<Vec<Moments>> {
        let moments = |count| self.positive.sum_moments(job, positive_group(group), size, count);
        let Some((one, two)) = moments(1)?.zip(moments(2)?).map(|(one, two)| (one[0], two[0]))
        else {
            return Ok(None);
        };
        // Values share their parameters, so they have this correlation.
        let correlation =
            if one.sd.is_finite() { 0.5 * (two.sd / one.sd).powi(2) - 1.0 } else { 0.0 };
        let given = |(count, chance): (u32, f64)| match f64::from(count) {
            0.0 => (chance, Moments { mean: 0.0, sd: 0.0 }),
            n => (
                chance,
                Moments {
                    mean: n * one.mean,
                    sd: one.sd * (n + n * (n - 1.0) * correlation).sqrt(),
                },
            ),
        };
        let chances = (0..).zip(self.chances(job, group, k)?).filter(|own| own.1 > 0.0);
        Ok(Some(vec![Moments::of_total(&chances.map(given).collect::<Vec<_>>(), 1.0)]))
    }

    fn moments(&self, summary: &[f64], prior: &Joint) -> Option<(f64, [f64; 6])> {
        self.positive.moments(&summary[POSITIVE..], prior)
    }

    fn discrepancy(&self, job: &Job, group: Group, params: &[f64]) -> Answer<f64> {
        let zero = Self::with_zeros(group, |own| self.zero.discrepancy(job, own, &params[..1]))?;
        let positive = self.positive.discrepancy(job, positive_group(group), &params[1..])?;
        let rest = self.chances(job, group, 1)?[1];
        Ok(zero.zip(positive).map(|(zero, positive)| zero + rest * positive))
    }

    fn censoring(&self, summary: &[f64]) -> (f64, Option<f64>) {
        self.positive.censoring(&summary[POSITIVE..])
    }

    fn is_trimmed(&self) -> bool {
        self.positive.is_trimmed()
    }
}

struct Independent {
    zero: Box<dyn Posterior>,
    positive: Box<dyn Posterior>,
    /// The number of the family's parameters.
    size: usize,
}

impl Posterior for Independent {
    fn draw(&self, rng: &mut Stream, out: &mut [f64]) {
        let count = out.len() / (1 + self.size);
        let (mut chances, mut others) = (vec![0.0; count], vec![0.0; count * self.size]);
        self.zero.draw(rng, &mut chances);
        self.positive.draw(rng, &mut others);
        let parts = chances.into_iter().zip(others.chunks(self.size));
        for (row, (chance, others)) in out.chunks_mut(1 + self.size).zip(parts) {
            row[0] = chance;
            row[1..].copy_from_slice(others);
        }
    }

    fn intervals(&self, tail: f64, out: &mut [f64]) {
        self.zero.intervals(tail, &mut out[..2]);
        self.positive.intervals(tail, &mut out[2..]);
    }
}
