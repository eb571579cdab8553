use super::clean::clean;
use super::{Column, Selection};
use crate::estimate::Engine;
use crate::family::Block;
use crate::runtime::{Error, Result};

/// The columns of one call. NaN stands for a missing value.
#[derive(Clone, Copy)]
pub struct Rows<'a> {
    pub x: Column<'a>,
    pub weights: Option<Column<'a>>,
    /// The exposure or the trials.
    pub sizes: Option<Column<'a>>,
    pub censoring: Option<Censoring<'a>>,
    pub entries: Option<Column<'a>>,
    /// With the half-lives in one of their units.
    pub ages: Option<(Column<'a>, f64)>,
    /// Whether an impossible row is skipped, and does not cost its group the estimate.
    pub skips_invalid: bool,
}

#[derive(Clone, Copy)]
pub enum Censoring<'a> {
    /// 1 where the value lies above `x`, and 0 where it is exact.
    Flags(Column<'a>),
    /// The value lies between `x` and this, and is exact where this is missing or equal. Where `x`
    /// alone is missing, the value lies anywhere below this.
    Upper(Column<'a>),
}

impl<'a> Rows<'a> {
    pub fn new(x: impl Into<Column<'a>>) -> Self {
        let (weights, sizes, censoring, entries, ages) = Default::default();
        Self { x: x.into(), weights, sizes, censoring, entries, ages, skips_invalid: false }
    }

    pub fn check_length(&self, rows: usize, components: usize) -> Result<()> {
        let censoring =
            self.censoring.map(|(Censoring::Flags(column) | Censoring::Upper(column))| column);
        let ages = self.ages.map(|(ages, _)| ages);
        let mut others =
            [self.weights, self.sizes, censoring, self.entries, ages].into_iter().flatten();
        if self.x.count() == rows * components && others.all(|column| column.count() == rows) {
            return Ok(());
        }
        Err(Error::invalid(format!("every column must have {rows} rows")))
    }

    /// What scoring says of such a row.
    pub fn reversed_interval(x: f64) -> Error {
        Error::invalid(format!(
            "the row with x = {x} has an upper end below it, or a censoring flag that is neither true nor false"
        ))
    }

    /// The selected rows that a fit would use.
    pub fn read_clean(
        &self,
        engine: &dyn Engine,
        rows: &Selection,
        bounds: Vec<usize>,
    ) -> Result<Block<'a>> {
        let mut block = self.read(rows, bounds, engine.layout().components);
        clean(&mut block, engine.summarizer()?, engine.layout(), rows, 0, true);
        Ok(block)
    }

    /// The selected rows as they are, not yet cleaned. `upper` is NaN where a flag is missing,
    /// and −∞, which no row can have, where a flag is neither true nor false.
    pub fn read(&self, rows: &Selection, bounds: Vec<usize>, components: usize) -> Block<'a> {
        let mut x = self.x.floats(rows, components);
        let upper = self.censoring.map(|censoring| match censoring {
            Censoring::Upper(upper) => {
                let upper = upper.floats(rows, 1);
                if x.iter().any(|x| x.is_nan()) {
                    let rows = x.to_mut().iter_mut().zip(&*upper);
                    let open = rows.filter(|(x, upper)| x.is_nan() && upper.is_finite());
                    open.for_each(|(x, _)| *x = f64::NEG_INFINITY);
                }
                upper
                    .iter()
                    .zip(&*x)
                    .map(|(&upper, &x)| if upper.is_nan() { x } else { upper })
                    .collect()
            }
            Censoring::Flags(flags) => {
                let upper = |(&flag, &x): (&f64, &f64)| {
                    let unclear = if flag.is_nan() { flag } else { f64::NEG_INFINITY };
                    if flag == 0.0 {
                        x
                    } else if flag == 1.0 {
                        f64::INFINITY
                    } else {
                        unclear
                    }
                };
                flags.floats(rows, 1).iter().zip(&*x).map(upper).collect()
            }
        });
        let read = |column: Column<'a>| column.floats(rows, 1);
        let [weights, sizes, entries] =
            [self.weights, self.sizes, self.entries].map(|own| own.map(read));
        let ages = self.ages.map(|(ages, rate)| read(ages).iter().map(|age| age * rate).collect());
        Block { x, weights, sizes, upper, entries, ages, bounds }
    }
}
