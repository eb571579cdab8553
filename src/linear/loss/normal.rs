//! The tail of the standard normal distribution, without branches or cancellation.

use crate::numeric::elementary::{exp, polynomial};
use crate::numeric::special::LN_SQRT_TAU;

/// A Chebyshev fit in (z − 4)/(z + 4), good to 1e-10, of (z + 4) times the second remainder of
/// Laplace's continued fraction 1/(z + 1/(z + 2/(z + …))).
const REMAINDER: [f64; 20] = [
    3.459869935055808,
    -1.853592178459909,
    0.14950198078850785,
    0.4457430509070596,
    -0.1586862911820955,
    -0.13000712007494541,
    0.08245097863958642,
    0.04192569161788665,
    -0.03845506170057899,
    -0.014658731324668214,
    0.017081380039902963,
    0.005513891958310868,
    -0.007116082975425492,
    -0.002141644258706899,
    0.0025651634296001416,
    0.0007650476799525307,
    -0.0006752007186773632,
    -0.00020451852666120452,
    9.147330514129566e-05,
    2.8235867414125858e-05,
];

/// For z ≥ 0, the integrals of 1, x − z and (x − z)² against φ(x)/φ(z), from z upwards.
#[inline(always)]
pub fn tail_moments(z: f64) -> [f64; 3] {
    let inverse = 1.0 / (z + 4.0);
    let remainder = inverse * polynomial(REMAINDER, (z - 4.0) * inverse);
    let first = 1.0 / (z * (z + remainder) + 1.0);
    [first * (z + remainder), first, first * remainder]
}

/// The density at `z`, and the probability below it.
#[inline(always)]
pub fn density_and_cdf(z: f64) -> (f64, f64) {
    // The bound keeps the products clear of subnormal numbers, which are slow.
    let distance = z.abs().min(30.0);
    let density = exp(-0.5 * distance * distance - LN_SQRT_TAU);
    let tail = density * tail_moments(distance)[0];
    (density, if z < 0.0 { tail } else { 1.0 - tail })
}

#[cfg(test)]
mod tests {
    use crate::numeric::special::normal_tails;

    #[test]
    fn the_cdf_keeps_its_relative_precision() {
        for z in (-290..80).map(|i| f64::from(i) / 10.0) {
            assert!((super::density_and_cdf(z).1 / normal_tails(z).0 - 1.0).abs() < 1e-10, "{z}");
        }
    }
}
