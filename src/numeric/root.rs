//! The root finder: a bracket that shrinks, and that keeps any quicker method's steps inside it.

/// A step at least halves the bracket, or is one of a method that converges, so that a float's
/// digits are spent well before this many.
const MOST_STEPS: usize = 128;
/// After so many steps, a method that has not converged is creeping, and its steps are passed over.
const MOST_PROPOSALS: usize = 60;

/// An interval that holds the root of a rising function.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Bracket {
    pub low: f64,
    pub high: f64,
}

/// What a function tells at one point.
pub enum Probe {
    /// The search is over, and this is its answer.
    Root(f64),
    /// The function's value, and where the caller's method would look next.
    Miss { excess: f64, next: f64 },
}

impl Bracket {
    /// Steps out from `start` by doubling strides, until the root lies between the ends.
    pub fn around(start: f64, unit: f64, is_below: impl Fn(f64) -> bool) -> Option<Self> {
        // Beyond 2⁴⁰ units, a unit is lost in the rounding of what is measured there.
        let strides = || (0..40).map(|doubling| unit * 2f64.powi(doubling));
        let low = strides().map(|stride| start - stride).find(|&at| is_below(at))?;
        let high = strides().map(|stride| start + stride).find(|&at| !is_below(at))?;
        Some(Self { low, high })
    }

    pub fn contains(self, x: f64) -> bool {
        self.low < x && x < self.high
    }

    pub fn middle(self) -> f64 {
        self.low.midpoint(self.high)
    }

    /// The float that has as many others below it as above, which serves infinite ends too.
    pub fn median(self) -> f64 {
        let flip = |bits: i64| if bits < 0 { i64::MIN - bits } else { bits };
        let middle = flip(self.low.to_bits() as i64).midpoint(flip(self.high.to_bits() as i64));
        f64::from_bits(flip(middle) as u64)
    }

    #[inline(always)]
    pub fn narrow(&mut self, x: f64, is_below: bool) {
        *(if is_below { &mut self.low } else { &mut self.high }) = x;
    }

    /// Cuts the bracket where `split` says, until it names no point inside.
    #[must_use]
    pub fn bisect(
        mut self,
        mut is_below: impl FnMut(f64) -> bool,
        split: impl Fn(Self) -> Option<f64>,
    ) -> Self {
        while let Some(x) = split(self).filter(|&x| self.contains(x)) {
            self.narrow(x, is_below(x));
        }
        self
    }

    /// Halves the bracket until it is no wider than `width`.
    #[must_use]
    pub fn halve(self, width: f64, is_below: impl FnMut(f64) -> bool) -> Self {
        self.bisect(is_below, |ends| (ends.high - ends.low > width).then(|| ends.middle()))
    }

    /// Follows the caller's method from `x`, and cuts at `split` where that would leave the bracket
    /// (Press et al., Numerical Recipes, 9.4). Gives what is left of the bracket if no root is
    /// named.
    pub fn search(
        mut self,
        mut x: f64,
        mut probe: impl FnMut(f64) -> Probe,
        split: impl Fn(Self) -> f64,
    ) -> Result<f64, Self> {
        for step in 0..MOST_STEPS {
            let (excess, next) = match probe(x) {
                Probe::Root(root) => return Ok(root),
                Probe::Miss { excess, next } => (excess, next),
            };
            self.narrow(x, excess < 0.0);
            x = match step < MOST_PROPOSALS {
                true if self.contains(next) => next,
                true => split(self),
                false => self.median(),
            };
            if !self.contains(x) {
                break;
            }
        }
        Err(self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LINE: Bracket = Bracket { low: f64::NEG_INFINITY, high: f64::INFINITY };

    #[test]
    fn halving_finds_a_far_cube_root() {
        let is_below = |x: f64| x.powi(3) < 1e9;
        let ends = Bracket::around(0.0, 1.0, is_below).unwrap().halve(1e-9, is_below);
        assert!((ends.middle() - 1e3).abs() < 1e-9);
        assert_eq!(Bracket::around(0.0, 1.0, |_| true), None);
    }

    /// Newton's method alone diverges on the arctangent from beyond 1.39.
    #[test]
    fn the_bracket_catches_a_method_that_diverges() {
        let newton = |x: f64| match x.atan() {
            excess if excess.abs() < 1e-12 => Probe::Root(x),
            excess => Probe::Miss { excess, next: x - excess * (1.0 + x * x) },
        };
        assert!(LINE.search(3.0, newton, Bracket::middle).unwrap().abs() < 1e-12);
    }

    #[test]
    fn a_jump_is_narrowed_to_neighbouring_floats() {
        let jump = |x: f64| Probe::Miss { excess: (x - 1e-200).signum(), next: f64::NAN };
        let ends = LINE.search(1.0, jump, Bracket::median).unwrap_err();
        assert_eq!((ends.low.next_up(), ends.high), (1e-200, 1e-200));
    }
}
