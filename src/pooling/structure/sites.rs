//! Each group's likelihood, as the normal one that gives the same posterior moments under its
//! cavity.

use crate::batch::Summaries;
use crate::estimate::Engine;
use crate::family::{Joint, Learning};
use crate::inference::JointNormal;
use crate::numeric::small::{Square, Vector};
use crate::pooling::{is_usable, learning, record};
use crate::runtime::{Error, Job, Output, Result, chunks};

const TASK_GROUPS: usize = 256;
/// In the prior's variances: the least that a posterior's counts as, and the most that a deficit
/// does.
const VARIANCES: (f64, f64) = (1e-12, 0.8);
/// In the prior's precisions, the least that a site has.
const FLATTEST: f64 = 1e-3;
/// A flat site with a slope would promise any gain to a prior that is wide enough. So it is bent
/// until its peak lies at most half of this above the posterior's mean, in nats.
const MOST_PROMISE: f64 = 5.0;

#[derive(Clone, Copy)]
pub struct Moments<const K: usize> {
    pub mean: Vector<K>,
    pub covariance: Square<K>,
}

impl<const K: usize> Moments<K> {
    pub const LENGTH: usize = K + K * K;

    #[inline(always)]
    pub fn read(row: &[f64]) -> Self {
        Self { mean: Vector::read(row), covariance: Square::read(&row[K..]) }
    }

    pub fn entries(&self) -> impl Iterator<Item = f64> {
        self.mean.entries().iter().chain(self.covariance.entries()).copied()
    }
}

/// The likelihood exp(shift·θ − θ·precision·θ/2).
#[derive(Clone, Copy)]
pub struct Site<const K: usize> {
    /// The share of a group that this one counts as.
    pub weight: f64,
    pub shift: Vector<K>,
    pub precision: Square<K>,
    /// A posterior may be wider than its prior, which no normal likelihood can do. The information
    /// that a site with this precision has is then to be taken off. Else the groups would look too
    /// alike.
    pub deficit: Square<K>,
}

impl<const K: usize> Site<K> {
    pub const LENGTH: usize = 1 + K + 2 * K * K;

    #[inline(always)]
    pub fn read(row: &[f64]) -> Self {
        let (shift, precision) = (Vector::read(&row[1..]), Square::read(&row[1 + K..]));
        Self { weight: row[0], shift, precision, deficit: Square::read(&row[1 + K + K * K..]) }
    }

    /// A group that teaches nothing has no site, while an odd one has one of little weight.
    #[inline(always)]
    pub fn is_found(&self) -> bool {
        self.precision.0[0][0] > 0.0
    }

    /// The posterior under this prior.
    #[inline(always)]
    pub fn update(&self, prior: Moments<K>) -> Moments<K> {
        let covariance = (prior.covariance.inverse() + self.precision).inverse();
        Moments {
            mean: prior.mean + covariance * (self.shift - self.precision * prior.mean),
            covariance,
        }
    }

    /// From the moments that `Engine::moments` gives.
    fn new(cavity: Moments<K>, weight: f64, moments: [f64; 6]) -> Self {
        let sds = Square::<K>::from_fn(|i, j| f64::from(i == j) * cavity.covariance.0[i][i].sqrt());
        let whitening = cavity.covariance.root().inverse();
        let (map, back) = (whitening * sds, whitening.transpose());
        let mean = map * Vector::read(&moments);
        let covariance = map.sandwich(Square::from_fn(|i, j| moments[2 + 2 * i + j]));
        let identity = Square::identity();
        let seen = covariance.spectral(|own| (own.max(VARIANCES.0).recip() - 1.0).max(FLATTEST));
        let bend = (MOST_PROMISE.recip() - mean.dot(seen.inverse() * mean).recip()).max(0.0);
        let gained = seen + mean * mean.transpose() * bend;
        let excess = covariance - (identity + gained).inverse();
        let lost = excess.spectral(|own| (1.0 - own.clamp(0.0, VARIANCES.1)).recip() - 1.0);
        let precision = back.sandwich(gained);
        let shift = back * (mean + gained * mean) + precision * cavity.mean;
        Self { weight, shift, precision, deficit: back.sandwich(lost) }
    }

    fn write(&self, row: &mut [f64]) {
        let parts = [
            &[self.weight],
            self.shift.entries(),
            self.precision.entries(),
            self.deficit.entries(),
        ];
        row.iter_mut().zip(parts.into_iter().flatten()).for_each(|(out, value)| *out = *value);
    }
}

/// One site for each group. Without cavities, each has the prior with one centre.
pub fn sites(
    job: &Job,
    engine: &dyn Engine,
    summaries: &Summaries,
    centre: &JointNormal,
    cavities: &[f64],
) -> Result<Vec<f64>> {
    summaries.check_layout(engine.layout())?;
    match centre.mean.len() {
        1 => find::<1>(job, engine, summaries, centre, cavities),
        _ => find::<2>(job, engine, summaries, centre, cavities),
    }
}

fn find<const K: usize>(
    job: &Job,
    engine: &dyn Engine,
    summaries: &Summaries,
    centre: &JointNormal,
    cavities: &[f64],
) -> Result<Vec<f64>> {
    let (count, length, joint) = (summaries.count(), Moments::<K>::LENGTH, Joint::from(centre));
    let (Learning::Joint(learner), true) =
        (learning(engine)?, [0, count * length].contains(&cavities.len()))
    else {
        return Err(Error::invalid("each group needs one prior on this family's free values"));
    };
    let shared = [&[0.0; K], &centre.correlation[..]].concat();
    let site = |group: usize| {
        let cavity = cavities.get(group * length..(group + 1) * length).unwrap_or(&shared);
        let summary = record(engine, summaries, group);
        if !is_usable(engine, summaries, group, &summary)
            || learner.is_nearly_tied(&summary, centre)
        {
            return None;
        }
        let under = |cavity: &[f64]| {
            let (weight, moments) = engine.moments(&summary, &joint.part(cavity))?;
            Some(Site::<K>::new(Moments::read(cavity), weight, moments))
        };
        // The level of an odd group may yet explain it, so it gets a site around its own values.
        let site = under(cavity).or_else(|| {
            let (guess, mut moved) = (learner.guess(&summary)?, cavity.to_vec());
            for (i, domain) in
                learner.domains().into_iter().enumerate().filter(|&(i, _)| guess[i].is_finite())
            {
                moved[i] = domain.difference(guess[i], centre.mean[i]) / centre.sd[i];
            }
            Some(Site { weight: 0.0, ..under(&moved)? })
        })?;
        site.shift.dot(site.shift).is_finite().then_some(site)
    };
    let mut table = Output::new(count, Site::<K>::LENGTH)?;
    let mut cut = table.cutter();
    let tasks =
        chunks(0..count, TASK_GROUPS).map(move |task| (cut(task.len() * Site::<K>::LENGTH), task));
    job.map(tasks, |(part, task)| {
        for (row, group) in part.claim().chunks_mut(Site::<K>::LENGTH).zip(task) {
            row.fill(0.0);
            site(group).inspect(|site| site.write(row));
        }
        Ok(())
    })?;
    Ok(table.finish())
}
