//! The effects' posterior variances, by Gaussian belief propagation (Weiss and Freeman, 2001). It
//! is exact within a chain. Between chains, it takes the errors of a group's nodes to be
//! independent.

use super::{Model, Part, Place, Precisions, Sums, effect, gain, groups, through};
use crate::numeric::small::Square;
use crate::runtime::Result;

/// The passes end when one changes no level's score by more than so many of its standard errors.
const SETTLED: f64 = 0.02;
/// Each pass at least halves the error, unless levels nearly repeat each other. It then hardly
/// matters.
const MOST_PASSES: usize = 20;

#[derive(Default)]
pub struct Beliefs<const K: usize> {
    pub nodes: Vec<Belief<K>>,
    /// Their covariance, pair after pair.
    slopes: Vec<Square<K>>,
}

#[derive(Clone, Copy)]
pub struct Belief<const K: usize> {
    /// The posterior precision of the node's total.
    pub total: Square<K>,
    /// What the groups below say of that total, and of its own effect given the doubt about its
    /// parent.
    pub below: Square<K>,
    pub own: Square<K>,
}

impl<const K: usize> Beliefs<K> {
    /// Writes the variance of each of a group's shared effects, less what it has said itself, and
    /// returns their sum.
    #[inline(always)]
    pub(super) fn doubts(
        &self,
        place: Place,
        messages: &[Square<K>],
        out: &mut [Square<K>],
    ) -> Square<K> {
        for ((out, &leaf), &message) in out.iter_mut().zip(place.leaves).zip(messages) {
            *out = (self.nodes[leaf as usize].total - message).inverse();
        }
        if !place.row.is_empty() {
            let mut variance = Square::ZERO;
            for (pairs, a) in self.slopes.chunks(place.row.len()).zip(place.row) {
                pairs.iter().zip(place.row).for_each(|(&pair, b)| variance += pair * (a * b));
            }
            out[place.leaves.len()] = (variance.inverse() - messages[place.leaves.len()]).inverse();
        }
        out.iter().fold(Square::ZERO, |sum, &doubt| sum + doubt)
    }
}

impl<const K: usize> Part<'_, K> {
    pub(super) fn factors(&self) -> usize {
        self.messages.len() / self.precisions.len()
    }
}

impl<const K: usize> Model<'_, K> {
    /// From the last messages on. Returns what the posterior says of each covariance.
    pub(super) fn find_variances(&mut self) -> Result<Vec<Sums<K>>> {
        if self.received.is_none() {
            self.send(false)?;
        }
        let mut sums = self.believe();
        for _ in 0..MOST_PASSES {
            let own = self.send(true)?;
            let last = std::mem::replace(&mut sums, self.believe());
            let is_settled =
                last.iter().zip(&sums).zip(&self.covariances).take(last.len() - 1).all(
                    |((last, new), &covariance)| {
                        let [before, now] =
                            [last, new].map(|sums| sums.information.dot(covariance));
                        (now - before).abs() < SETTLED * (self.slack * (1.0 + now)).sqrt()
                    },
                );
            sums[last.len() - 1] = own;
            if is_settled {
                break;
            }
        }
        Ok(sums)
    }

    /// Has each group send its messages, at first without doubt of its other effects. Returns what
    /// the groups say of their own covariance.
    fn send(&mut self, has_doubts: bool) -> Result<Sums<K>> {
        let (own, shape, means, beliefs) = (self.own(), self.shape(), &self.means, &self.beliefs);
        let parts = self.job.map(&mut self.parts, |part| {
            let (mut received, mut sums) = (Precisions::new(shape), Sums::ZERO);
            let mut doubts = vec![Square::ZERO; part.factors()];
            let each = groups::<K>((part.sites, &part.leaves, &part.rows)).zip(&part.precisions);
            for (((site, place), &precision), messages) in
                each.zip(part.messages.chunks_exact_mut(doubts.len()))
            {
                if site.weight == 0.0 {
                    continue;
                }
                let whole = if has_doubts {
                    beliefs.doubts(place, messages, &mut doubts)
                } else {
                    Square::ZERO
                };
                for (message, &doubt) in messages.iter_mut().zip(&doubts) {
                    *message = through(precision, whole - doubt);
                }
                received.add(place, |factor| messages[factor]);
                let score =
                    gain(site.precision, own) * (site.shift - site.precision * place.gather(means));
                sums.add(site.weight, score, through(site.precision, own + whole));
                if site.deficit.0[0][0] + site.deficit.0[K - 1][K - 1] > 0.0 {
                    sums.information -= through(site.deficit, own + whole) * site.weight;
                }
            }
            Ok((received, sums))
        })?;
        let join = |a: (Precisions<K>, Sums<K>), b: (_, _)| (a.0.join(b.0), a.1.join(b.1));
        let (received, sums) = parts.into_iter().reduce(join).expect("there are groups");
        self.received = Some(received);
        Ok(sums)
    }

    /// Spreads the groups' messages over each tree. Returns what the nodes say of the levels'
    /// covariances.
    fn believe(&mut self) -> Vec<Sums<K>> {
        let received = self.received.as_ref().expect("the groups have sent");
        let (below, mut nodes) = (self.pass_up(received.nodes.clone()), Vec::<Belief<K>>::new());
        let mut sums = vec![Sums::ZERO; self.covariances.len()];
        for tier in &self.forest.tiers {
            let (covariance, mut own_sums) = (self.covariance(tier), Sums::ZERO);
            let precision = covariance.inverse();
            for (node, parent) in self.family(tier) {
                let without = |parent: usize| {
                    (nodes[parent].total - through(below[node], covariance)).inverse()
                };
                let doubt = parent.map_or(Square::ZERO, without);
                let own = through(below[node], doubt);
                nodes.push(Belief {
                    total: below[node] + (covariance + doubt).inverse(),
                    below: below[node],
                    own,
                });
                own_sums.add(
                    1.0,
                    precision * effect(&self.means, (node, parent)),
                    through(own, covariance),
                );
            }
            tier.level.inspect(|&level| sums[level] = own_sums);
        }
        self.beliefs = Beliefs { nodes, slopes: received.invert_slopes() };
        sums
    }
}
