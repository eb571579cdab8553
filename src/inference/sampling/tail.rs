/// The shape k̂ of a generalised Pareto distribution fitted to the largest of `values`, by the
/// method of Zhang and Stephens (2009) with the tail length and shrinkage of Vehtari et al. (2024).
///
/// A mean of such values settles below 0.7, and does not exist above 1. The shape is infinite if a
/// value is not finite or there are under 25, and −∞ if the largest are all equal.
pub fn pareto_shape(values: &[f64]) -> f64 {
    let count = values.len() as f64;
    let length = (0.2 * count).min(3.0 * count.sqrt()).ceil() as usize;
    if values.len() < 25 || !values.iter().all(|value| value.is_finite()) {
        return f64::INFINITY;
    }
    let mut values = values.to_vec();
    let cut = values.len() - length - 1;
    let (_, &mut threshold, tail) = values.select_nth_unstable_by(cut, f64::total_cmp);
    let mut excess: Vec<f64> = tail.iter().map(|x| x - threshold).filter(|&x| x > 0.0).collect();
    if excess.len() < 5 {
        return f64::NEG_INFINITY;
    }
    excess.sort_unstable_by(f64::total_cmp);
    let n = excess.len() as f64;
    let (quartile, largest) = (excess[(n / 4.0 + 0.5) as usize - 1], excess[excess.len() - 1]);
    let shape_at = |slope: f64| excess.iter().map(|x| (-slope * x).ln_1p()).sum::<f64>() / n;
    let nodes = 30 + n.sqrt() as u32;
    let slopes: Vec<f64> = (0..nodes)
        .map(|j| (f64::from(nodes) / (f64::from(j) + 0.5)).sqrt())
        .map(|spread| 1.0 / largest + (1.0 - spread) / (3.0 * quartile))
        .filter(|&slope| slope != 0.0)
        .collect();
    let profile = |&slope: &f64| {
        let shape = shape_at(slope);
        n * ((-slope / shape).ln() - shape - 1.0)
    };
    let mut weights: Vec<f64> = slopes.iter().map(profile).collect();
    super::normalize(&mut weights);
    let shape = shape_at(slopes.iter().zip(weights).map(|(slope, weight)| slope * weight).sum());
    (n * shape + 5.0) / (n + 10.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn recovers_the_shape_from_exact_quantiles() {
        for shape in [-0.3, 0.2, 0.7, 1.5] {
            let quantile = |i| (((f64::from(i) + 0.5) / 1e5).powf(-shape) - 1.0) / shape;
            let found = pareto_shape(&(0..100_000).map(quantile).collect::<Vec<_>>());
            assert!((found - shape).abs() < 0.02, "{found} for {shape}");
        }
        assert_eq!(pareto_shape(&[1.0; 100]), f64::NEG_INFINITY);
        assert_eq!(pareto_shape(&[f64::NAN; 100]), f64::INFINITY);
    }
}
