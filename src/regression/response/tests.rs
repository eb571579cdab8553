//! The battery that every response passes: its facts must agree with each other.

use super::*;
use crate::distribution::Query;
use crate::linear::loss::tests::assert_integrals_match;
use crate::runtime::stream;

/// Each response's name and width, and a value that it can take.
const CASES: [(&str, usize, f64); 6] = [
    ("normal", 1, -0.7),
    ("binary", 1, 1.0),
    ("poisson", 1, 3.0),
    ("negative_binomial", 1, 3.0),
    ("gamma", 1, 0.6),
    ("multinomial", 4, 2.0),
];

fn each_case(test: impl Fn(&str, &dyn Response, &[f64], f64)) {
    for (name, width, y) in CASES {
        let predictors = &[0.4, -0.9, 0.2][..Contrasts(width).predictors()];
        test(name, &*named(name, width).unwrap(), predictors, y);
    }
}

fn scores(response: &dyn Response, f: &[f64]) -> Vec<f64> {
    response.facts().contrasts().by_class(1, f)
}

fn row<'a>(name: &str, scores: &'a [f64]) -> Row<'a> {
    Row { scores, dispersion: if name == "poisson" { f64::NAN } else { 1.0 }, exposure: 1.0 }
}

/// One row's loss, its gradient, and the lower triangle of its Hessian.
fn evaluate(response: &dyn Response, f: &[f64], y: f64) -> (f64, Vec<f64>, [[f64; 3]; 3]) {
    let targets = response.facts().contrasts().targets(&[y]);
    let (mut loss, mut slopes, mut hessian) = ([0.0], f.to_vec(), [[0.0; 3]; 3]);
    response.losses(Run {
        targets: targets.chunks(1),
        predictors: &mut slopes,
        losses: &mut loss,
        curvatures: Some(&mut |(a, b), values| hessian[a][b] = values[0]),
    });
    (loss[0], slopes, hessian)
}

#[test]
fn derivatives_match_differences_of_the_log_loss() {
    each_case(|name, response, f, y| {
        let (_, slopes, hessian) = evaluate(response, f, y);
        for a in 0..f.len() {
            let [low, high] = [-5e-6, 5e-6].map(|step| {
                let mut f = f.to_vec();
                f[a] += step;
                (evaluate(response, &f, y), response.log_loss(row(name, &scores(response, &f)), y))
            });
            assert!(((high.0.0 - low.0.0) / 1e-5 - slopes[a]).abs() < 1e-8, "{name}");
            assert!(((high.1 - low.1) / 1e-5 - slopes[a]).abs() < 1e-8, "{name}");
            for (b, second) in hessian[a].iter().enumerate().take(a + 1) {
                assert!(((high.0.1[b] - low.0.1[b]) / 1e-5 - second).abs() < 1e-8, "{name}");
            }
        }
    });
}

#[test]
fn draws_have_the_means() {
    each_case(|name, response, f, _| {
        let (mut scores, rng) = (scores(response, f), &mut stream(0, 0));
        let draws: Vec<f64> = (0..20_000).map(|_| response.draw(row(name, &scores), rng)).collect();
        let targets = response.facts().contrasts().targets(&draws);
        response.means(&mut scores);
        for (targets, mean) in targets.chunks(draws.len()).zip(scores) {
            assert!((targets.iter().sum::<f64>() / 2e4 - mean).abs() < 0.03, "{name}");
        }
    });
}

#[test]
fn a_mixture_of_one_has_the_log_loss() {
    each_case(|name, response, f, y| {
        let constant = |scores: &[f64]| {
            let mut log_density = [0.0];
            let mixture = response.mixture(&mut [(1.0, row(name, scores))].into_iter())?;
            mixture.score(Query::LogDensity, &[y], &mut log_density);
            Some(log_density[0] + response.log_loss(row(name, scores), y))
        };
        let change = constant(f).zip(constant(&[1.1])).map(|(a, b)| a - b);
        assert!(change.is_none_or(|change| change.abs() < 1e-12), "{name}");
    });
}

#[test]
fn gaussian_integrals_match_a_slow_quadrature() {
    each_case(|name, response, _, _| {
        response.facts().loss.inspect(|&loss| assert_integrals_match(loss, name));
    });
}
