//! Many draws of whole numbers from one distribution, through an alias table.

use rand::RngExt;
use rand_distr::weighted::WeightedAliasIndex;

use super::Univariate;
use crate::runtime::Stream;

/// Beyond a value this unlikely there is less mass than a uniform float resolves.
const NEGLIGIBLE: f64 = 1e-21;
/// A table entry costs about as much as it saves on this many draws.
const DRAWS_PER_ENTRY: usize = 4;

/// Samples from a table where that pays, and otherwise with `one`.
pub fn sample_counts(
    distribution: &impl Univariate,
    rng: &mut Stream,
    out: &mut [f64],
    mut one: impl FnMut(&mut Stream) -> f64,
) {
    match tabulate(distribution, out.len() / DRAWS_PER_ENTRY) {
        Some((first, table)) => out.fill_with(|| first + rng.sample(&table) as f64),
        None => out.fill_with(|| one(rng)),
    }
}

/// The first value and the table, unless it would have more than `limit` entries.
fn tabulate(
    distribution: &impl Univariate,
    limit: usize,
) -> Option<(f64, WeightedAliasIndex<f64>)> {
    let (range, (centre, spread)) = (distribution.range(), distribution.bulk());
    let entries = (16.0 + 16.0 * spread).min(range.high + 1.0);
    if limit < 16 || !(entries < limit as f64 && centre < 1e15) {
        return None;
    }
    let centre = centre.round();
    let walk = |from: f64, direction: f64| -> Vec<f64> {
        let values = (0..limit).map(|i| from + direction * i as f64);
        let values = values.take_while(|&k| range.low <= k && k <= range.high);
        values
            .map(|k| distribution.log_density(k).exp())
            .take_while(|&mass| mass > NEGLIGIBLE)
            .collect()
    };
    let (mut masses, upper) = (walk(centre - 1.0, -1.0), walk(centre, 1.0));
    if masses.len().max(upper.len()) == limit {
        return None;
    }
    let first = centre - masses.len() as f64;
    masses.reverse();
    masses.extend(upper);
    let is_whole = (masses.iter().sum::<f64>() - 1.0).abs() < 1e-9;
    Some((first, WeightedAliasIndex::new(masses).ok().filter(|_| is_whole)?))
}
