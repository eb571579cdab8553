//! Seeded properties of the core.

use std::collections::HashMap;

use mpdfit::batch::{Groups, Key};
use mpdfit::estimate::{Batch, Engine, Scalar, Spec};
use mpdfit::family::{Block, Method};
use mpdfit::runtime::{Job, Status};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

fn summarize(engine: &dyn Engine, x: &[f64]) -> Vec<f64> {
    let mut summary = vec![0.0; engine.layout().summary];
    engine.family().summarizer().summarize(
        &Block { x: x.into(), bounds: vec![0, x.len()], ..Block::default() },
        &mut summary,
    );
    summary
}

fn estimate(engine: &dyn Engine, summary: &[f64]) -> Vec<f64> {
    let mut params = vec![0.0; engine.layout().params];
    let mut status = [Status::TooFew];
    let batch = Batch { summaries: summary, priors: &[] };
    engine.estimate_all(&Job::default(), batch, Method::Mpd, &mut params, &mut status).unwrap();
    assert_eq!(status, [Status::Ok]);
    params
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn merged_summaries_equal_one_pass(noise in vec(0.1..9.0, 5..40), cut in 0..40usize, power in 0..12) {
        let x: Vec<f64> = noise.iter().map(|noise| 10f64.powi(power) - 1.0 + noise).collect();
        let (left, right) = x.split_at(cut.min(x.len()));
        for name in ["Normal", "LogNormal", "Exponential", "Gamma"] {
            let engine = &*Spec::Scalar(Scalar::named(name)).engine().unwrap();
            let mut merged = summarize(engine, left);
            engine.family().summarizer().merge(&mut merged, &summarize(engine, right));
            let whole = estimate(engine, &summarize(engine, &x));
            for (merged, whole) in estimate(engine, &merged).iter().zip(whole) {
                prop_assert!((merged - whole).abs() < 1e-11 * whole.abs(), "{merged} {whole}");
            }
        }
    }

    #[test]
    fn groups_are_numbered_by_first_appearance(runs in vec((-9..9i64, 1..90usize), 0..30)) {
        let words: Vec<i64> = runs.iter().flat_map(|&(word, length)| vec![word; length]).collect();
        let mut seen = HashMap::new();
        let number = |word| {
            let next = seen.len() as u32;
            *seen.entry(word).or_insert(next)
        };
        let expected: Vec<u32> = words.iter().map(number).collect();
        let (key, job) = (Key::Numbers { words: words[..].into(), tags: None }, Job::default());
        for keys in [&[key][..], &[key, key]] {
            prop_assert_eq!(&Groups::by_keys(&job, keys).unwrap().0.codes(&job).unwrap(), &expected);
        }
    }
}
