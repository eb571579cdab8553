use std::ops::Range;
use std::sync::Arc;

use arrow_array::builder::LargeStringBuilder;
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

    pub fn built(mut builder: LargeStringBuilder) -> Result<Self> {
        Self::new([Arc::new(builder.finish()) as ArrayRef])
    }

    pub fn rows(&self) -> usize {
        self.starts[self.starts.len() - 1]
    }

    /// One row, or `None` past the end.
    pub fn row(&self, row: usize) -> Option<Option<&str>> {
        (row < self.rows()).then(|| self.map(row..row + 1, |text| text)[0])
    }

    /// All the rows' UTF-8 in one piece, and each row's length in bytes, which is -1 if missing.
    pub fn to_parts(&self) -> (Vec<u8>, Vec<i64>) {
        let rows = self.map(0..self.rows(), |text| text);
        let mut bytes = Vec::with_capacity(rows.iter().flatten().map(|text| text.len()).sum());
        rows.iter().flatten().for_each(|text| bytes.extend_from_slice(text.as_bytes()));
        (bytes, rows.iter().map(|text| text.map_or(-1, |text| text.len() as i64)).collect())
    }

    pub fn from_parts(bytes: &[u8], lengths: &[i64]) -> Result<Self> {
        let damaged = || Error::invalid("the lengths do not cut the bytes into UTF-8 text");
        let mut rest = str::from_utf8(bytes).map_err(|_| damaged())?;
        let mut builder = LargeStringBuilder::with_capacity(lengths.len(), bytes.len());
        for &length in lengths {
            let Ok(length) = usize::try_from(length) else {
                builder.append_null();
                continue;
            };
            let (text, after) = rest.split_at_checked(length).ok_or_else(damaged)?;
            builder.append_value(text);
            rest = after;
        }
        if rest.is_empty() { Self::built(builder) } else { Err(damaged()) }
    }

    /// Applies `f` to these rows, of which a missing one is `None`.
    pub fn map<'a, T>(&'a self, rows: Range<usize>, f: impl Fn(Option<&'a str>) -> T) -> Vec<T> {
        let mut values = Vec::with_capacity(rows.len());
        let first = self.starts.partition_point(|&start| start <= rows.start) - 1;
        let chunks = self.chunks.iter().zip(self.starts.array_windows()).skip(first);
        for (chunk, &[start, end]) in chunks.take_while(|(_, [start, _])| *start < rows.end) {
            let within = rows.start.saturating_sub(start)..rows.end.min(end) - start;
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
