//! Tails of the gamma and beta distributions that are too small for a float, as logarithms.
//!
//! Each tail is its distribution's kernel over a continued fraction, which is found here.

/// A smaller tail has lost digits to underflow, or is about to.
const SMALLEST: f64 = 1e-250;
/// So far out, each level of a fraction gains more than two digits.
const LEVELS: u32 = 12;

/// The logarithms of two tails. `far` gives that of the smaller, if it is too small to be trusted.
pub fn log_tails((below, above): (f64, f64), far: impl FnOnce() -> f64) -> (f64, f64) {
    let small = if below < above { below } else { above };
    let logs = (if small < SMALLEST { far() } else { small.ln() }, (-small).ln_1p());
    if below < above { logs } else { (logs.1, logs.0) }
}

/// first + a₁/(b₁ + a₂/(b₂ + …)), where `terms` gives aₘ and bₘ.
fn continued_fraction(first: f64, terms: impl Fn(f64) -> (f64, f64)) -> f64 {
    first + (1..=LEVELS).rev().map(f64::from).map(terms).fold(0.0, |rest, (a, b)| a / (b + rest))
}

/// pᵃ·qᵇ/B(a, b) over the incomplete beta function, far below the mean: the fraction of DiDonato
/// and Morris (1992). It takes b·p, and the `lack` a·q − b·p, which the caller has without
/// cancelling.
pub fn beta_fraction(a: f64, p: f64, bp: f64, lack: f64) -> f64 {
    continued_fraction(a / (a + 1.0) * (lack + 1.0), |m| {
        let (odd, rest) = (a + 2.0 * m - 1.0, m * (bp - m * p));
        let rise = (a + m - 1.0) / odd * (((a + m - 1.0) * p + bp) / odd);
        (rise * rest, m + rest / odd + (a + m) / (odd + 2.0) * (lack + 1.0 + m * (2.0 - p)))
    })
}

/// xᵃ·e⁻ˣ/Γ(a) over the smaller tail, far from the mean, where `excess` is x − a. Above the mean
/// it is Legendre's fraction, and below it the beta's at an infinite b.
pub fn gamma_fraction(a: f64, excess: f64) -> f64 {
    match excess > 0.0 {
        true => continued_fraction(excess + 1.0, |m| (m * (a - m), excess + 1.0 + 2.0 * m)),
        false => beta_fraction(a, 0.0, a + excess, -excess),
    }
}
