use std::ops::Range;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayAccessor, ArrayRef, LargeStringArray, StringArray, StringViewArray};

use crate::runtime::{Error, Result};

enum Chunk {
    Small(StringArray),
    Large(LargeStringArray),
    Views(StringViewArray),
}

/// A column of strings in any of Arrow's layouts, read in place.
pub struct Text {
    chunks: Vec<Chunk>,
    /// The row at which each chunk starts, and then the number of rows.
    starts: Vec<usize>,
}

impl Text {
    pub fn new(arrays: impl IntoIterator<Item = ArrayRef>) -> Result<Self> {
        let mut text = Self { chunks: Vec::new(), starts: vec![0] };
        for array in arrays {
            let chunk = (array.as_string_opt().cloned().map(Chunk::Small))
                .or_else(|| array.as_string_opt().cloned().map(Chunk::Large))
                .or_else(|| array.as_string_view_opt().cloned().map(Chunk::Views));
            text.chunks.push(
                chunk
                    .ok_or_else(|| Error::invalid(format!("{} is not text", array.data_type())))?,
            );
            text.starts.push(text.rows() + array.len());
        }
        Ok(text)
    }

    pub fn rows(&self) -> usize {
        self.starts[self.starts.len() - 1]
    }

    /// Applies `f` to these rows, of which a missing one is `None`.
    pub fn map<'a, T>(&'a self, rows: Range<usize>, f: impl Fn(Option<&'a str>) -> T) -> Vec<T> {
        let mut values = Vec::with_capacity(rows.len());
        let first = self.starts.partition_point(|&start| start <= rows.start) - 1;
        let chunks = self.chunks.iter().zip(self.starts.windows(2)).skip(first);
        for (chunk, ends) in chunks.take_while(|(_, ends)| ends[0] < rows.end) {
            let within = rows.start.saturating_sub(ends[0])..rows.end.min(ends[1]) - ends[0];
            match chunk {
                Chunk::Small(array) => values.extend(within.map(|row| f(get(array, row)))),
                Chunk::Large(array) => values.extend(within.map(|row| f(get(array, row)))),
                Chunk::Views(array) => values.extend(within.map(|row| f(get(array, row)))),
            }
        }
        values
    }
}

#[inline(always)]
fn get<A: ArrayAccessor>(array: A, row: usize) -> Option<A::Item> {
    array.is_valid(row).then(|| array.value(row))
}
