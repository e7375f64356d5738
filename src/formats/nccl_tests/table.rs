//! A test's table. Its columns have changed between versions, so its header says where each one is.

use crate::engine::Time;

/// The column that counts wrong results has had these titles.
const CHECK_TITLES: [&str; 3] = ["#wrong", "error", "res"];
/// A time, two bandwidths and a check.
const OUT_OF_PLACE_VALUES: usize = 4;
/// The bounds of what a real test can report.
const MAX_BYTES: u64 = 1 << 42;
const MAX_MICROSECONDS: f64 = 1e11;

#[derive(Clone, Copy, Debug)]
pub(super) struct Header {
    /// Until 2019 times were in milliseconds, and an all-gather's or a reduce-scatter's size was one rank's.
    pub is_first_format: bool,
    pub has_operation: bool,
    has_root: bool,
    /// Whether the times are the host's, as `-C 1` asks.
    pub is_host_time: bool,
    /// Where the in-place check stands among the values that follow the root.
    in_place_check: usize,
}

/// One line of a table, which may still be waiting for its end.
#[derive(Debug)]
pub(super) struct Row {
    /// Its number in the file.
    pub number: usize,
    pub bytes: u64,
    /// The bytes of its count of elements.
    pub counted_bytes: u64,
    /// The word under `redop`, unless that is blank.
    pub operation: Option<String>,
    /// The root if the header has one, and then the times and the rest. `N/A` is none.
    values: Vec<Option<f64>>,
    pub header: Header,
}

impl Header {
    pub fn parse(words: &[&str]) -> Option<Header> {
        let time = words.iter().position(|word| ["time", "cputime"].contains(word))?;
        let (labels, values) = words.split_at(time);
        let has = |label| labels.contains(&label);
        let in_place_check = values.iter().rposition(|word| CHECK_TITLES.contains(word))?;
        (has("type") && values.get(1) == Some(&"algbw")).then_some(Header {
            is_first_format: has("bytes"),
            has_operation: has("redop") || has("op"),
            has_root: has("root"),
            is_host_time: values[0] == "cputime",
            in_place_check,
        })
    }
}

fn element_bytes(name: &str) -> Option<u64> {
    match name {
        "int8" | "uint8" | "char" | "f8e4m3" | "f8e5m2" | "fp8_e4m3" | "fp8_e5m2" => Some(1),
        "half" | "bfloat16" => Some(2),
        "int32" | "uint32" | "int" | "float" => Some(4),
        "int64" | "uint64" | "double" => Some(8),
        _ => None,
    }
}

fn value(word: &str) -> Option<Option<f64>> {
    if word == "N/A" { Some(None) } else { word.parse().ok().map(Some) }
}

/// Where a row starts among a line's words, which is after any label of a launcher's, and its two sizes.
pub(super) fn row_start(words: &[&str]) -> Option<(usize, u64, u64)> {
    words.windows(3).enumerate().find_map(|(at, three)| {
        let counted_bytes = element_bytes(three[2])?.saturating_mul(three[1].parse().ok()?);
        Some((at, three[0].parse().ok()?, counted_bytes))
    })
}

impl Row {
    pub fn parse(words: &[&str], number: usize, header: Header) -> Option<Row> {
        let (at, bytes, counted_bytes) = row_start(words)?;
        let rest = &words[at + 3..];
        let operation = rest.first().filter(|word| header.has_operation && value(word).is_none());
        let values = rest[usize::from(operation.is_some())..].iter().map_while(|word| value(word)).collect();
        Some(Row {
            number,
            bytes,
            counted_bytes,
            operation: operation.map(|&word| word.into()),
            values,
            header,
        })
    }

    /// Takes a line as the rest of this row, if it lacks one and the line has nothing but values.
    pub fn continue_with(&mut self, words: &[&str]) {
        let words = words.iter().skip_while(|word| word.ends_with(':'));
        if self.figures().len() <= self.header.in_place_check
            && let Some(values) = words.map(|word| value(word)).collect::<Option<Vec<_>>>()
        {
            self.values.extend(values);
        }
    }

    fn figures(&self) -> &[Option<f64>] {
        self.values.get(usize::from(self.header.has_root)..).unwrap_or_default()
    }

    /// Whether its out-of-place half is whole. A run that is stopped leaves a row that is not.
    pub fn is_whole(&self) -> bool {
        self.figures().len() >= OUT_OF_PLACE_VALUES
    }

    /// The out-of-place time of a whole row, or what is wrong with the row.
    pub fn time(&self) -> Result<Time, &'static str> {
        let scale = if self.header.is_first_format { 1e3 } else { 1.0 };
        let microseconds = self.figures()[0].map_or(f64::NAN, |time| time * scale);
        if self.bytes > MAX_BYTES {
            Err("its size is past the limit of 4 TiB")
        } else if (0.0..MAX_MICROSECONDS).contains(&microseconds) {
            Ok(Time::from_us(1).scaled(microseconds))
        } else {
            Err("its time is not a number of microseconds that a test could take")
        }
    }

    pub fn has_root(&self) -> bool {
        self.header.has_root && self.values[0].is_some_and(|root| root >= 0.0)
    }

    /// The bus bandwidth over the algorithm's, unless they are too small to have three digits.
    pub fn bus_factor(&self) -> Option<f64> {
        Some(self.figures()[2]? / self.figures()[1].filter(|&bandwidth| bandwidth >= 1.0)?)
    }

    /// Whether the in-place result was checked, in a run that checked the other.
    pub fn is_checked_in_place(&self) -> Option<bool> {
        self.figures()[3].and(self.figures().get(self.header.in_place_check)).map(Option::is_some)
    }
}
