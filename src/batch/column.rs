use std::borrow::Cow;
use std::ops::Range;

use ndarray::ArrayView2;
use num_traits::AsPrimitive;

/// Some rows of a column.
#[derive(Clone)]
pub enum Selection<'a> {
    Range(Range<usize>),
    Listed(&'a [u32]),
}

impl Selection<'_> {
    /// The row at this place in the selection.
    pub fn row(&self, place: usize) -> usize {
        match self {
            Self::Range(range) => range.start + place,
            Self::Listed(rows) => rows[place] as usize,
        }
    }
}

/// The caller's numbers in their own type and strides, converted a block at a time.
///
/// The numbers are counted line by line. Rows can only be listed if each is one line.
#[derive(Clone, Copy)]
pub enum Column<'a> {
    F64(ArrayView2<'a, f64>),
    F32(ArrayView2<'a, f32>),
    I64(ArrayView2<'a, i64>),
    I32(ArrayView2<'a, i32>),
    I16(ArrayView2<'a, i16>),
    I8(ArrayView2<'a, i8>),
    U8(ArrayView2<'a, u8>),
}

macro_rules! any_type {
    ($column:expr, $view:ident => $body:expr) => {
        match $column {
            Column::F64($view) => $body,
            Column::F32($view) => $body,
            Column::I64($view) => $body,
            Column::I32($view) => $body,
            Column::I16($view) => $body,
            Column::I8($view) => $body,
            Column::U8($view) => $body,
        }
    };
}

impl<'a> From<&'a [f64]> for Column<'a> {
    fn from(values: &'a [f64]) -> Self {
        Self::F64(ndarray::aview1(values).insert_axis(ndarray::Axis(1)))
    }
}

impl<'a> From<&'a [i64]> for Column<'a> {
    fn from(values: &'a [i64]) -> Self {
        Self::I64(ndarray::aview1(values).insert_axis(ndarray::Axis(1)))
    }
}

impl<'a> Column<'a> {
    /// How many numbers there are.
    pub fn count(&self) -> usize {
        any_type!(self, view => view.len())
    }

    /// The selected rows, of `width` numbers each.
    pub fn floats(&self, rows: &Selection, width: usize) -> Cow<'a, [f64]> {
        if let (Self::F64(view), Selection::Range(rows)) = (self, rows)
            && let Some(all) = view.to_slice()
        {
            return Cow::Borrowed(&all[rows.start * width..rows.end * width]);
        }
        Cow::Owned(any_type!(self, view => convert(view, rows, width)))
    }

    pub fn words(&self, rows: Range<usize>) -> Cow<'a, [i64]> {
        if let Self::I64(view) = self
            && let Some(all) = view.to_slice()
        {
            return Cow::Borrowed(&all[rows]);
        }
        Cow::Owned(any_type!(self, view => convert(view, &Selection::Range(rows), 1)))
    }
}

fn convert<S: AsPrimitive<T>, T: Copy + 'static>(
    view: &ArrayView2<S>,
    rows: &Selection,
    width: usize,
) -> Vec<T> {
    let line = view.ncols();
    match rows {
        Selection::Listed(rows) if width == 1 => {
            let column = view.column(0);
            rows.iter().map(|&row| column[row as usize].as_()).collect()
        }
        Selection::Listed(rows) => {
            let mut values = Vec::with_capacity(rows.len() * width);
            rows.iter()
                .for_each(|&row| values.extend((0..width).map(|j| view[[row as usize, j]].as_())));
            values
        }
        Selection::Range(rows) => {
            let (start, end) = (rows.start * width, rows.end * width);
            if let Some(all) = view.as_slice() {
                return all[start..end].iter().map(|value| value.as_()).collect();
            } else if line == 1 {
                return (start..end).map(|i| view[[i, 0]].as_()).collect();
            }
            let mut values = Vec::with_capacity(end - start);
            for i in start / line..end.div_ceil(line) {
                let within = start.saturating_sub(i * line)..line.min(end - i * line);
                values.extend(within.map(|j| view[[i, j]].as_()));
            }
            values
        }
    }
}
