//! The predictive at new rows, each under its own group's posterior.

use super::{Pool, tasks};
use crate::batch::Groups;
use crate::distribution::Query;
use crate::linear::{Data, Design, short_dot};
use crate::regression::{Coefficients, Dispersion, Response, Row};
use crate::runtime::{Job, Result, chunks, collect, stream};

/// The draws of a group's coefficients that are held at once.
const HELD_DRAWS: usize = 1024;

/// New rows, whose weights are their exposures. A row gets NaN if it has a missing predictor, or
/// its group no owner.
pub struct Predictive<'a> {
    pub pool: &'a Pool,
    pub response: &'a dyn Response,
    pub data: Data<'a>,
    pub groups: &'a Groups,
    /// For each of `groups`, its place in the pool.
    pub owners: Vec<Option<usize>>,
}

impl Predictive<'_> {
    fn dispersion(&self) -> Option<Dispersion> {
        self.pool.variation.map(|shared| shared.unpack().dispersion)
    }

    /// At an exposure of 1.
    pub fn means(&self, job: &Job) -> Result<Vec<f64>> {
        self.each_group(job, 1, |_, posterior, rows| {
            Ok(posterior.under(self.response).means(job, rows)?.0)
        })
    }

    /// Answers the query about each row's `y`.
    pub fn score(&self, job: &Job, query: Query) -> Result<Vec<f64>> {
        let dispersion = self.dispersion();
        self.each_group(job, 1, |_, posterior, rows| {
            posterior.under(self.response).with(dispersion.as_ref()).score(job, rows, query)
        })
    }

    /// So many responses for each row. A group's rows share each draw of its coefficients.
    pub fn sample(&self, job: &Job, count: usize, seed: u64) -> Result<Vec<f64>> {
        let shared = self.dispersion();
        self.each_group(job, count, |group, posterior, rows| {
            let ((posterior, size, length), rng) =
                (posterior.posterior(), &mut stream(seed, group));
            let mut values = filled(rows.rows() * count)?;
            for some in chunks(0..count, HELD_DRAWS) {
                let mut draws = vec![0.0; some.len() * length];
                posterior.draw(rng, &mut draws);
                let dispersion = |draw: &[f64]| match &shared {
                    Some(shared) => shared.draw(rng),
                    None => draw.get(size).copied().unwrap_or(f64::NAN),
                };
                let dispersions: Vec<f64> = draws.chunks(length).map(dispersion).collect();
                for (i, out) in values.chunks_mut(count).enumerate() {
                    job.check(0.0)?;
                    let (x, exposure) =
                        (rows.row(i).iter().copied().collect::<Vec<_>>(), rows.weights[i]);
                    let draws = draws.chunks(length).zip(&dispersions);
                    for (out, (draw, &dispersion)) in out[some.clone()].iter_mut().zip(draws) {
                        *out = self.response.draw(
                            Row { scores: &[short_dot(&x, draw)], dispersion, exposure },
                            rng,
                        );
                    }
                }
            }
            Ok(values)
        })
    }

    /// `answer` takes a group's number, posterior and standardised rows, and gives `width` values
    /// for each row.
    fn each_group(
        &self,
        job: &Job,
        width: usize,
        answer: impl Fn(usize, &Coefficients, &Design) -> Result<Vec<f64>> + Sync,
    ) -> Result<Vec<f64>> {
        let Self { pool, data, groups, .. } = self;
        let one = |group: usize| {
            let places = groups.start(group)..groups.start(group + 1);
            let listed = groups.select(places.clone());
            let is_whole = |&i: &usize| data.row(i).iter().all(|x| x.is_finite());
            let rows: Vec<usize> =
                (0..places.len()).map(|place| listed.row(place)).filter(is_whole).collect();
            let Some(owner) = self.owners[group].filter(|_| !rows.is_empty()) else {
                return Ok(Default::default());
            };
            let (y, weights) = rows.iter().map(|&i| (data.y[i], data.weight(i))).unzip();
            let mut design = Design::gather(job, data.columns, pool.intercept, y, weights, |i| {
                data.row(rows[i])
            })?;
            pool.scaling.apply(job, &mut design)?;
            Ok((answer(group, &pool.posterior(self.response, owner)?, &design)?, rows))
        };
        let parts =
            job.map(tasks(groups.count()), |some| some.map(one).collect::<Result<Vec<_>>>())?;
        let mut all = filled(data.y.len() * width)?;
        for (values, rows) in parts.into_iter().flatten() {
            for (values, row) in values.chunks(width).zip(rows) {
                all[row * width..][..width].copy_from_slice(values);
            }
        }
        Ok(all)
    }
}

fn filled(length: usize) -> Result<Vec<f64>> {
    collect(std::iter::repeat_n(f64::NAN, length))
}
