//! What is read off the effects' posterior.

use std::collections::BTreeMap;

use super::variances::Belief;
use super::{Model, effect, gain, groups, through};
use crate::numeric::small::{Square, Vector};
use crate::pooling::no_convergence;
use crate::pooling::structure::Structure;
use crate::pooling::structure::sites::Moments;
use crate::runtime::{Output, Result};

/// A slope's variance is solved for to this share of what it would be without the levels.
const SLOPE_ERROR: f64 = 1e-6;

/// The values of one level.
pub struct Effects {
    pub level: usize,
    /// Each value's own value of the level before it in its chain.
    pub parents: Vec<u32>,
    /// Each value's effect, as its mean and its covariance, and then the covariance of its total.
    pub table: Vec<f64>,
    /// That of the total above the level, for a group with no known value there. Only the first
    /// level of a chain needs it.
    pub root: Vec<f64>,
}

/// For each standardised covariate and each parameter.
pub struct Slopes {
    pub scales: Vec<(f64, f64)>,
    pub means: Vec<f64>,
    pub covariance: Vec<f64>,
}

impl<const K: usize> Model<'_, K> {
    /// For each level, the nats that the marginal likelihood would lose without it: the log ratio
    /// of the prior to the posterior density at no effects (Dickey, 1971).
    ///
    /// The covariance below could take over as far as the level's values have single children. So
    /// the loss is scaled by the share of the information that comes from pairs of children.
    pub fn evidence(&self) -> Vec<f64> {
        let mut children = vec![0.0; self.shape().0];
        for part in &self.parts {
            for (site, place) in groups::<K>((part.sites, &part.leaves, &part.rows)) {
                place.leaves.iter().for_each(|&leaf| children[leaf as usize] += site.weight);
            }
        }
        let mut evidence = vec![0.0; self.covariances.len() - 1];
        for tier in self.forest.tiers.iter().rev() {
            let Some(level) = tier.level else { continue };
            let (covariance, mut nats, mut information, mut from_pairs) =
                (self.covariance(tier), 0.0, 0.0, 0.0);
            let beliefs = &self.beliefs.nodes;
            // For each parent: the precision that it would gain, and the pull of its children's
            // effects.
            let mut parents = BTreeMap::<usize, (Square<K>, Vector<K>)>::new();
            for (node, parent) in self.family(tier) {
                let (mean, Belief { below, own, .. }) =
                    (effect(&self.means, (node, parent)), beliefs[node]);
                let (gain, parent) = (gain(below, covariance), parent.unwrap_or_default());
                nats += 0.5
                    * (mean.dot((covariance.inverse() + below) * mean) + gain.determinant().ln());
                let sums = parents.entry(parent).or_insert((Square::ZERO, Vector::ZERO));
                *sums = (sums.0 + below - gain * below, sums.1 + below * mean);
                let (known, count) =
                    (covariance.dot(through(own, covariance)).powi(2), children[node]);
                information += known;
                from_pairs += known * (1.0 - f64::max(count, 1.0).recip());
                children[parent] += f64::min(count, 1.0);
            }
            for (parent, (gained, pull)) in parents {
                let (before, after) = (beliefs[parent].total, beliefs[parent].total + gained);
                nats += 0.5
                    * ((after.determinant() / before.determinant()).ln()
                        - pull.dot(after.inverse() * pull));
            }
            evidence[level] = nats * from_pairs / information;
        }
        evidence
    }

    /// Each group's prior: the posterior of its shared effects without its own site, and its own
    /// effect.
    pub fn cavities(&self) -> Result<Vec<f64>> {
        let (own, length) = (self.own(), Moments::<K>::LENGTH);
        let mut table = Output::new(self.design.groups(), length)?;
        let mut cut = table.cutter();
        let tasks = self.parts.iter().map(move |part| (cut(part.precisions.len() * length), part));
        self.job.map(tasks, |(out, part)| {
            let mut doubts = vec![Square::ZERO; part.factors()];
            let each = groups::<K>((part.sites, &part.leaves, &part.rows))
                .zip(out.claim().chunks_mut(length));
            for (((site, place), out), messages) in each.zip(part.messages.chunks(doubts.len())) {
                let (doubt, fitted) =
                    (self.beliefs.doubts(place, messages, &mut doubts), place.gather(&self.means));
                let score = gain(site.precision, own)
                    * (site.shift - site.precision * fitted)
                    * site.weight;
                let cavity =
                    Moments { mean: fitted - doubt * score, covariance: (own + doubt).symmetric() };
                out.iter_mut().zip(cavity.entries()).for_each(|(out, value)| *out = value);
            }
            Ok(())
        })?;
        Ok(table.finish())
    }

    /// `levels` are those that the forest was made from.
    pub fn structure(&mut self, levels: &[usize]) -> Result<Structure> {
        let (mut chains, mut above) = (Vec::<Vec<_>>::new(), 0);
        let mut intercept = self.means.get(self.shape().0).copied().unwrap_or(Vector::ZERO);
        for tier in &self.forest.tiers {
            let (first, precision) =
                (std::mem::replace(&mut above, tier.nodes.start), self.covariance(tier).inverse());
            let (Some(level), Some(chain)) = (tier.level, chains.last_mut()) else {
                intercept += self.means[tier.nodes.start];
                chains.push(Vec::new());
                continue;
            };
            let (beliefs, mut table) = (&self.beliefs.nodes, Vec::new());
            for (node, parent) in self.family(tier) {
                let (mean, belief) = (effect(&self.means, (node, parent)), beliefs[node]);
                table.extend(
                    Moments { mean, covariance: (precision + belief.own).inverse() }.entries(),
                );
                table.extend(belief.total.inverse().entries());
            }
            let parents = self.forest.parents[tier.nodes.clone()]
                .iter()
                .map(|&parent| parent - first as u32)
                .collect();
            let root = if chain.is_empty() { beliefs[first].total.inverse() } else { Square::ZERO };
            chain.push(Effects {
                level: levels[level],
                parents,
                table,
                root: root.entries().to_vec(),
            });
        }
        let slopes = (self.slopes > 0).then(|| self.slopes()).transpose()?;
        Ok(Structure { intercept: intercept.entries().to_vec(), chains, slopes })
    }

    /// A covariate may describe a level, and its slope is then far less certain than belief
    /// propagation has it. So each column of their covariance is solved for.
    fn slopes(&mut self) -> Result<Slopes> {
        let ((preconditioner, _), first) = (self.prepare()?, self.shape().0 + 1);
        let entries = |all: &[Vector<K>]| {
            all[first..].iter().flat_map(Vector::entries).copied().collect::<Vec<_>>()
        };
        let column = |at: usize| {
            let (slope, mut unit) = (at / K, vec![Vector::ZERO; self.means.len()]);
            unit[first + slope].0[at % K][0] = 1.0;
            let least = preconditioner.slopes[(slope + 1) * (self.slopes + 1)].0[at % K][at % K];
            Ok(entries(
                &self
                    .solve(&preconditioner, unit, SLOPE_ERROR * least)?
                    .ok_or_else(no_convergence)?,
            ))
        };
        let covariance =
            (0..(self.slopes - 1) * K).map(column).collect::<Result<Vec<_>>>()?.concat();
        Ok(Slopes { scales: self.design.scales.clone(), means: entries(&self.means), covariance })
    }
}
