//! Where the effects are far from normal.

use super::Design;
use super::sites::{Moments, Site};
use crate::numeric::elementary::log_sum_exp;
use crate::numeric::small::Square;
use crate::pooling::joint::{LEAST_LOG_VARIANCE, MOST_OVERSHOOT};

/// So many odd groups with one value of a level are no accident, if they are most of its groups.
const LEAST_ALIKE: f64 = 3.0;

/// The sites, with full weight for the odd groups whose level explains them.
pub fn vouch<const K: usize>(design: &Design, levels: &[usize], sites: &[f64]) -> Vec<f64> {
    let (length, mut vouched) = (Site::<K>::LENGTH, sites.to_vec());
    let each = || sites.chunks(length).map(Site::<K>::read);
    for (codes, size) in levels.iter().map(|&level| design.level(level)) {
        let mut counts = vec![[0.0; 2]; size];
        for (site, &value) in each().zip(codes).filter(|(site, _)| site.is_found()) {
            counts[value as usize][usize::from(site.weight < 1.0)] += 1.0;
        }
        for (group, site) in each().enumerate() {
            let [ordinary, odd] = counts[codes[group] as usize];
            if site.is_found() && odd >= LEAST_ALIKE.max(ordinary) {
                vouched[group * length] = 1.0;
            }
        }
    }
    vouched
}

/// As for one centre, zeros must not put the priors' mean counts far beyond the groups' own. So the
/// groups' own covariance may be narrowed, and their cavities with it. A `unit` of the first
/// parameter adds so much to the log mean.
pub fn limit_overshoot<const K: usize>(
    unit: f64,
    sites: &[f64],
    own: &mut [f64],
    cavities: &mut [f64],
) {
    let log_mean =
        |own: Moments<K>| unit * (own.mean.0[0][0] + 0.5 * unit * own.covariance.0[0][0]);
    let priors = cavities.chunks(Moments::<K>::LENGTH).map(Moments::<K>::read);
    let pairs = priors
        .zip(sites.chunks(Site::<K>::LENGTH).map(Site::<K>::read))
        .filter(|(_, site)| site.is_found());
    let before = log_sum_exp(pairs.clone().map(|(prior, _)| log_mean(prior)));
    let after = log_sum_exp(pairs.map(|(prior, site)| log_mean(site.update(prior))));
    let variance = unit * unit * own[0];
    let limit = (variance - 2.0 * (before - after - MOST_OVERSHOOT.ln())).max(LEAST_LOG_VARIANCE);
    if limit < variance {
        let scales = Square::<K>::from_fn(|i, j| {
            f64::from(i == j) * if i == 0 { (limit / variance).sqrt() } else { 1.0 }
        });
        let change = scales.sandwich(Square::read(own)) - Square::read(own);
        for covariance in
            cavities.chunks_mut(Moments::<K>::LENGTH).map(|row| &mut row[K..]).chain([own])
        {
            covariance
                .iter_mut()
                .zip(change.entries())
                .for_each(|(entry, change)| *entry += change);
        }
    }
}
