//! The inner loops, on one thread: `cargo bench`.

use std::hint::black_box;

use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use mpdfit::batch::{Fit, Groups, Key, Rows};
use mpdfit::distribution::{BetaBinomial, Distribution, Lomax, NegativeBinomial, StudentT};
use mpdfit::estimate::{Scalar, Spec};
use mpdfit::family::{Gamma, Method};
use mpdfit::project::match_moments;
use mpdfit::runtime::{Job, fill, stream};
use rand::RngExt;

const ROWS: usize = 1_000_000;

fn one_thread() -> Job<'static> {
    Job::new(1, &|_| true)
}

fn fits(criterion: &mut Criterion) {
    let mut x = vec![0.0; ROWS];
    fill(&mut stream(0, 0), rand_distr::Exp1, &mut x);
    let engine = |name| (name, Spec::Scalar(Scalar::named(name)).engine().unwrap());
    let families = ["Normal", "LogNormal", "Gamma"].map(engine);
    let mut group = criterion.benchmark_group("fit");
    group.throughput(Throughput::Elements(ROWS as u64));
    for ((name, family), size) in families.iter().flat_map(|family| [(family, 10), (family, ROWS)])
    {
        let (rows, groups) = (Rows::new(&x[..]), Groups::Even { groups: ROWS / size, size });
        group.bench_function(format!("{name}, groups of {size}"), |bencher| {
            bencher.iter(|| {
                Fit::new(&one_thread(), family.clone(), &rows, &groups, Method::Mpd).unwrap()
            })
        });
    }
}

fn grouping(criterion: &mut Criterion) {
    let mut rng = stream(0, 0);
    let shuffled: Vec<i64> = (0..ROWS).map(|_| rng.random_range(0..100_000) << 20).collect();
    let mut sorted = shuffled.clone();
    sorted.sort_unstable();
    let mut group = criterion.benchmark_group("group");
    group.throughput(Throughput::Elements(ROWS as u64));
    for (name, words) in [("sorted", sorted), ("shuffled", shuffled)] {
        let keys = [Key::Numbers { words: words[..].into(), tags: None }];
        group.bench_function(name, |bencher| {
            bencher.iter(|| Groups::by_keys(&one_thread(), &keys).unwrap())
        });
    }
}

fn draws(criterion: &mut Criterion) {
    let distributions: [(&str, &dyn Distribution); 4] = [
        ("student t", &StudentT::new(0.0, 1.0, 9.0)),
        ("lomax", &Lomax { shape: 10.0, scale: 20.0 }),
        ("negative binomial", &NegativeBinomial { shape: 30.0, mean: 3.0 }),
        ("beta-binomial", &BetaBinomial { trials: 20.0, a: 4.0, b: 8.0 }),
    ];
    let (mut rng, mut out) = (stream(0, 0), vec![0.0; 1 << 16]);
    let mut group = criterion.benchmark_group("draw");
    group.throughput(Throughput::Elements(out.len() as u64));
    for (name, distribution) in distributions {
        group.bench_function(name, |bencher| {
            bencher.iter(|| distribution.draw(&mut rng, black_box(&mut out)))
        });
    }
}

fn newton(criterion: &mut Criterion) {
    criterion.bench_function("newton, gamma", |bencher| {
        bencher.iter(|| match_moments(&Gamma, black_box(&[0.4, 2.0])))
    });
}

criterion_group!(kernels, fits, grouping, draws, newton);
criterion_main!(kernels);
