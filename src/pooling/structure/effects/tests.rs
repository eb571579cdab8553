use faer::linalg::solvers::DenseSolveCore;
use faer::{Col, Mat};

use super::*;

const GROUPS: usize = 240;
const OWN: f64 = 0.2;

/// Each group's cavity, from the dense covariance of all groups' sites.
fn exact(levels: &[&[u32]], variances: &[f64], sites: &[f64], wide: f64) -> Vec<f64> {
    let site = |group: usize| Site::<1>::read(&sites[4 * group..]);
    let noise = |group: usize| site(group).precision.0[0][0].recip();
    let covariance = Mat::from_fn(GROUPS, GROUPS, |i, j| {
        let shared = levels.iter().zip(variances).filter(|(codes, _)| codes[i] == codes[j]);
        wide + shared.map(|pair| pair.1).sum::<f64>() + f64::from(i == j) * (OWN + noise(i))
    });
    let y = Col::from_fn(GROUPS, |group| site(group).shift.0[0][0] * noise(group));
    let precision = covariance.partial_piv_lu().inverse();
    let scores = &precision * &y;
    let cavity =
        |i: usize| [y[i] - scores[i] / precision[(i, i)], precision[(i, i)].recip() - noise(i)];
    (0..GROUPS).flat_map(cavity).collect()
}

fn worst_error(levels: &[&[u32]], variances: &[f64]) -> f64 {
    let site = |group: usize| {
        let precision = 0.5 + (group % 7) as f64;
        [1.0, precision * (group as f64).sin(), precision, 0.0]
    };
    let sites: Vec<f64> = (0..GROUPS).flat_map(site).collect();
    let (job, design) = (Job::default(), Design::new(GROUPS, levels, &[]).unwrap());
    let forest = Forest::new(&design, &[0, 1]);
    let wide = WIDE * forest.leaves.len() as f64;
    let mut model = Model::<1>::new(&job, forest, &design, &sites).unwrap();
    model
        .update(variances.iter().chain([&OWN]).map(|&own| Matrix([[own]])).collect())
        .unwrap()
        .unwrap();
    let pairs = model.cavities().unwrap().into_iter().zip(exact(levels, variances, &sites, wide));
    pairs.map(|(found, exact)| (found - exact).abs()).fold(0.0, f64::max)
}

fn codes(value: fn(u32) -> u32) -> Vec<u32> {
    (0..GROUPS as u32).map(value).collect()
}

#[test]
fn nested_levels_are_exact() {
    assert!(worst_error(&[&codes(|g| g / 40), &codes(|g| g / 4)], &[1.0, 0.5]) < 1e-9);
}

#[test]
fn crossed_levels_are_close() {
    assert!(worst_error(&[&codes(|g| g / 12), &codes(|g| g % 12)], &[1.0, 0.5]) < 0.01);
}
