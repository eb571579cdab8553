//! Order statistics.

/// The sample quantile, interpolated at the rank p·(n + 1). It reorders the values.
pub fn quantile(values: &mut [f64], p: f64) -> f64 {
    let place = (p * (values.len() + 1) as f64 - 1.0).clamp(0.0, (values.len() - 1) as f64);
    let (_, &mut below, above) = values.select_nth_unstable_by(place as usize, f64::total_cmp);
    let above = above.iter().copied().reduce(f64::min).unwrap_or(below);
    if above == below { below } else { below + place.fract() * (above - below) }
}

/// That of the finite values, if there are any.
pub fn finite_quantile(values: impl Iterator<Item = f64>, p: f64) -> Option<f64> {
    let mut values: Vec<f64> = values.filter(|value| value.is_finite()).collect();
    (!values.is_empty()).then(|| quantile(&mut values, p))
}

/// Of sorted values with their weights, the first at which the running weight passes `weight`.
pub fn weighted_rank(sorted: impl IntoIterator<Item = (f64, f64)>, mut weight: f64) -> Option<f64> {
    sorted.into_iter().find_map(|(value, own)| {
        weight -= own;
        (weight < 0.0).then_some(value)
    })
}
