//! How predictors give the mean of a response. Runs of rows stand column after column.

use crate::linear::loss::{Logistic, Loss, Poisson, Smooth, each_row};
use crate::numeric::elementary::{exp, ln};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Link {
    Identity,
    Logit,
    Log,
    /// For so many classes. The predictors are orthonormal contrasts, so no class is special.
    Softmax(usize),
}

impl Link {
    /// The number of predictors of a row.
    pub fn outputs(self) -> usize {
        if let Self::Softmax(classes) = self { classes - 1 } else { 1 }
    }

    /// The number of means of a row.
    pub fn width(self) -> usize {
        if let Self::Softmax(classes) = self { classes } else { 1 }
    }

    /// The loss, where the Gibbs engine has it.
    pub fn loss(self) -> Option<&'static dyn Loss> {
        match self {
            Self::Logit => Some(&Logistic),
            Self::Log => Some(&Poisson),
            _ => None,
        }
    }

    /// The weight of a class in one of Helmert's contrasts.
    pub fn contrast(self, class: usize, output: usize) -> f64 {
        let (rank, share) = (output as f64 + 1.0, if class <= output { -1.0 } else { 0.0 });
        match self {
            Self::Softmax(_) => {
                (if class == output + 1 { rank } else { share }) / (rank * (rank + 1.0)).sqrt()
            }
            _ => 1.0,
        }
    }

    /// Turns columns for the predictors into columns for the classes.
    pub fn expand(self, f: &[f64], out: &mut [f64]) {
        let count = f.len() / self.outputs();
        out.fill(0.0);
        for (class, out) in out.chunks_mut(count).enumerate() {
            for (output, f) in f.chunks(count).enumerate().skip(class.saturating_sub(1)) {
                let weight = self.contrast(class, output);
                out.iter_mut().zip(f).for_each(|(out, f)| *out += weight * f);
            }
        }
    }

    /// The transpose of `expand`.
    pub fn contract(self, classes: &[f64], out: &mut [f64]) {
        let count = classes.len() / self.width();
        out.fill(0.0);
        for (output, out) in out.chunks_mut(count).enumerate() {
            for (class, values) in classes.chunks(count).enumerate().take(output + 2) {
                let weight = self.contrast(class, output);
                out.iter_mut().zip(values).for_each(|(out, value)| *out += weight * value);
            }
        }
    }

    /// Replaces each class's predictor η by its mean, and writes each row's A(η), where the loss
    /// is A(η) − Σ y·η.
    pub fn activate(self, eta: &mut [f64], levels: &mut [f64]) {
        match self {
            Self::Identity => each_row(
                eta,
                levels,
                #[inline(always)]
                |_, f, _| (f, 0.5 * f * f),
            ),
            Self::Log => each_row(
                eta,
                levels,
                #[inline(always)]
                |_, f, _| (exp(f), exp(f)),
            ),
            Self::Logit => each_row(
                eta,
                levels,
                #[inline(always)]
                |_, f, _| {
                    let [level, mean, _] = Logistic.at(f, 0.0);
                    (mean, level)
                },
            ),
            Self::Softmax(_) => {
                let (count, mut sums) = (levels.len(), vec![0.0; levels.len()]);
                levels.fill(f64::MIN);
                for eta in eta.chunks(count) {
                    levels
                        .iter_mut()
                        .zip(eta)
                        .for_each(|(peak, &f)| *peak = if f > *peak { f } else { *peak });
                }
                for eta in eta.chunks_mut(count) {
                    let peaks = &levels[..eta.len()];
                    each_row(
                        eta,
                        &mut sums,
                        #[inline(always)]
                        move |i, f, sum| {
                            let term = exp((f - peaks[i]).max(-300.0));
                            (term, sum + term)
                        },
                    );
                }
                each_row(
                    levels,
                    &mut sums,
                    #[inline(always)]
                    |_, peak, sum| (peak + ln(sum), 1.0 / sum),
                );
                for eta in eta.chunks_mut(count) {
                    eta.iter_mut().zip(&sums).for_each(|(term, inverse)| *term *= inverse);
                }
            }
        }
    }

    /// Writes the second derivative of A by predictors `a` and `b`, from the means and from
    /// their contraction.
    pub fn curvature(
        self,
        means: &[f64],
        contracted: &[f64],
        (a, b): (usize, usize),
        out: &mut [f64],
    ) {
        match self {
            Self::Identity => out.fill(1.0),
            Self::Log => out.copy_from_slice(means),
            Self::Logit => out.iter_mut().zip(means).for_each(|(out, p)| *out = p * (1.0 - p)),
            Self::Softmax(_) => {
                let count = out.len();
                let products = contracted[a * count..].iter().zip(&contracted[b * count..]);
                out.iter_mut().zip(products).for_each(|(out, (a, b))| *out = -a * b);
                for (class, means) in means.chunks(count).enumerate().take(a.min(b) + 2) {
                    let weight = self.contrast(class, a) * self.contrast(class, b);
                    out.iter_mut().zip(means).for_each(|(out, p)| *out += weight * p);
                }
            }
        }
    }

    /// Observed responses as targets: class numbers become indicators.
    pub fn targets(self, y: &[f64]) -> Vec<f64> {
        match self {
            Self::Softmax(classes) => (0..classes)
                .flat_map(|class| y.iter().map(move |&y| f64::from(y == class as f64)))
                .collect(),
            _ => y.to_vec(),
        }
    }
}
