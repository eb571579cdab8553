//! What the groups share, and which levels lie within which.

use std::cmp::Reverse;
use std::ops::Range;

use crate::runtime::{Error, Result};

/// Each sweep solves once for every covariate, at a cost that grows with their number too.
const MOST_COVARIATES: usize = 64;

pub struct Design<'a> {
    groups: usize,
    /// For each level, each group's value, and the number of values.
    levels: Vec<(&'a [u32], usize)>,
    /// Group after group, with each column's mean and sd.
    covariates: &'a [f64],
    pub scales: Vec<(f64, f64)>,
}

impl<'a> Design<'a> {
    pub fn new(groups: usize, levels: &[&'a [u32]], covariates: &'a [f64]) -> Result<Self> {
        let size = |codes: &[u32]| codes.iter().max().map_or(0, |&last| last as usize + 1);
        let levels: Vec<_> = levels.iter().map(|&codes| (codes, size(codes))).collect();
        let fits = |&(codes, size): &(&[u32], usize)| codes.len() == groups && size <= groups;
        if groups == 0 || !covariates.len().is_multiple_of(groups) || !levels.iter().all(fits) {
            return Err(Error::invalid("each level and covariate needs one value for each group"));
        }
        let count = covariates.len() / groups;
        if count > MOST_COVARIATES {
            let message =
                format!("there are {count} covariates, and the limit is {MOST_COVARIATES}");
            return Err(Error::invalid(message));
        }
        let scale = |j: usize| {
            // Counted from the first value and in the widest step, a constant has no sd at all, and
            // no square overflows.
            let steps = || covariates[j..].iter().step_by(count).map(|x| x - covariates[j]);
            let unit = steps().fold(f64::MIN_POSITIVE, |widest, step| step.abs().max(widest));
            let mean = steps().map(|step| step / unit).sum::<f64>() / groups as f64;
            let variance =
                steps().map(|step| (step / unit - mean).powi(2)).sum::<f64>() / groups as f64;
            (
                covariates[j] + unit * mean,
                if variance > 0.0 { unit * variance.sqrt() } else { f64::INFINITY },
            )
        };
        Ok(Self { groups, levels, covariates, scales: (0..count).map(scale).collect() })
    }

    pub fn groups(&self) -> usize {
        self.groups
    }

    pub fn levels(&self) -> usize {
        self.levels.len()
    }

    /// Each group's value, and the number of values.
    pub fn level(&self, level: usize) -> (&'a [u32], usize) {
        self.levels[level]
    }

    pub fn covariates(&self) -> usize {
        self.scales.len()
    }

    /// A one, and then the group's standardised covariates. Without covariates, it is nothing.
    pub fn row(&self, group: usize) -> impl Iterator<Item = f64> {
        let own = self.covariates[group * self.covariates()..].iter().zip(&self.scales);
        (self.covariates() > 0)
            .then_some(1.0)
            .into_iter()
            .chain(own.map(|(x, (mean, sd))| (x - mean) / sd))
    }

    /// The value of `coarse` that each value of `fine` lies within, if each lies within one.
    fn parents(&self, fine: usize, coarse: usize) -> Option<Vec<u32>> {
        let mut parents = vec![u32::MAX; self.levels[fine].1];
        let agrees = |(&own, &other): (&u32, &u32)| {
            [u32::MAX, other].contains(&std::mem::replace(&mut parents[own as usize], other))
        };
        let is_nested = self.levels[fine].0.iter().zip(self.levels[coarse].0).all(agrees);
        is_nested.then(|| {
            parents.into_iter().map(|parent| if parent == u32::MAX { 0 } else { parent }).collect()
        })
    }

    /// Those that divide the groups in a new way, and neither not at all nor into single ones.
    pub fn distinct(&self, levels: &[usize]) -> Vec<usize> {
        let mut kept: Vec<usize> = Vec::new();
        for &level in levels {
            let size = self.levels[level].1;
            let is_same = |&other: &usize| {
                self.levels[other].1 == size && self.parents(level, other).is_some()
            };
            if (2..self.groups).contains(&size) && !kept.iter().any(is_same) {
                kept.push(level);
            }
        }
        kept
    }
}

/// The values of one level, or the root of a chain, as nodes.
pub struct Tier {
    /// Its place among the levels that the forest was made from.
    pub level: Option<usize>,
    pub nodes: Range<usize>,
}

/// The levels as chains, in which each lies within the one before. A chain's values are a tree, on
/// which inference is exact. Each tree has an intercept as its root, so that it does not trade its
/// effects' mean against another's, which would take the solver long (Papaspiliopoulos, Roberts and
/// Zanella, 2020).
#[derive(Default)]
pub struct Forest<'a> {
    /// Chain after chain, each from its root down.
    pub tiers: Vec<Tier>,
    /// Of each node. A root's means nothing.
    pub parents: Vec<u32>,
    /// For each chain, the groups' values of its finest level, and the first node of that.
    pub leaves: Vec<(&'a [u32], u32)>,
}

impl<'a> Forest<'a> {
    pub fn new(design: &Design<'a>, levels: &[usize]) -> Self {
        let size = |place: usize| design.levels[levels[place]].1;
        let mut order: Vec<usize> = (0..levels.len()).collect();
        order.sort_by_key(|&place| Reverse(size(place)));
        // From the finest level up, each with its values' parents. A level tops the chain nearest
        // to it.
        let mut chains: Vec<Vec<(usize, Vec<u32>)>> = Vec::new();
        for place in order {
            let nests = |(index, chain): (usize, &Vec<(usize, Vec<u32>)>)| {
                let top = chain.last()?.0;
                Some((size(top), index, design.parents(levels[top], levels[place])?))
            };
            let own = (place, vec![0; size(place)]);
            match chains.iter().enumerate().filter_map(nests).min() {
                Some((_, index, parents)) => {
                    let last = chains[index].len() - 1;
                    chains[index][last].1 = parents;
                    chains[index].push(own);
                }
                None => chains.push(vec![own]),
            }
        }
        let mut forest = Self::default();
        for chain in chains {
            let (finest, mut above) =
                (design.levels[levels[chain[0].0]].0, forest.add(None, &[0], 0));
            for (place, parents) in chain.iter().rev() {
                above = forest.add(Some(*place), parents, above);
            }
            forest.leaves.push((finest, above));
        }
        forest
    }

    /// Adds a tier below the one that starts at the node `above`, and returns its own first node.
    fn add(&mut self, level: Option<usize>, parents: &[u32], above: u32) -> u32 {
        let start = self.parents.len();
        self.parents.extend(parents.iter().map(|parent| above + parent));
        self.tiers.push(Tier { level, nodes: start..self.parents.len() });
        start as u32
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nested_levels_share_a_chain_and_useless_ones_are_dropped() {
        let (region, store, brand) = ([0, 0, 0, 0, 1, 1], [0, 0, 1, 1, 2, 2], [0, 1, 0, 1, 0, 1]);
        let levels =
            [&region[..], &brand, &store, &[0; 6], &[0, 1, 2, 3, 4, 5], &[1, 1, 1, 1, 0, 0]];
        let design = Design::new(6, &levels, &[]).unwrap();
        assert_eq!(design.distinct(&[0, 1, 2, 3, 4, 5]), [0, 1, 2]);
        let forest = Forest::new(&design, &[0, 1, 2]);
        let order: Vec<_> = forest.tiers.iter().map(|tier| tier.level).collect();
        assert_eq!(order, [None, Some(0), Some(2), None, Some(1)]);
        assert_eq!(forest.parents[1..6], [0, 0, 1, 1, 2]);
    }
}
