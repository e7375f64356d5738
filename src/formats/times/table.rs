//! The CSV of kernel times, as a spreadsheet saves it.

use std::path::Path;

use crate::engine::Time;
use crate::engine::units::{self, number_length};
use crate::error::{Error, Result};

const DELIMITERS: [u8; 4] = *b",;\t|";

/// A kernel's name, and its time unless that cell is empty.
pub(super) struct Row {
    pub line: u64,
    pub kernel: String,
    pub time: Option<Time>,
}

struct Header {
    kernel: usize,
    time: usize,
    /// The unit of the times that have none of their own.
    unit: Option<String>,
    width: usize,
}

/// A line's number and its trimmed cells.
type Line = (u64, Vec<String>);

/// Reads the rows under the first line that names the columns `kernel` and `time`.
pub(super) fn read(path: &Path, text: &str) -> Result<Vec<Row>> {
    let at = |line: u64, cause: String| Error::new(format!("{}:{line}", path.display()), cause);
    for delimiter in DELIMITERS {
        let lines = split(text, delimiter);
        for (index, (number, cells)) in lines.iter().enumerate() {
            if let Some(header) = Header::of(cells).map_err(|cause| at(*number, cause))? {
                return rows(&header, &lines[index + 1..], delimiter)
                    .map_err(|(line, cause)| at(line, cause));
            }
        }
    }
    let cause = match text.lines().map(str::trim).find(|line| !line.is_empty()) {
        Some(first) => format!(
            "no line names the columns `kernel` and `time`, and the first is `{}`; `tickmesh import GRAPH -o \
             times.csv` writes a table to fill in",
            first.chars().take(60).collect::<String>()
        ),
        None => "the file is empty".to_owned(),
    };
    Err(Error::new(path.display(), cause))
}

fn split(text: &str, delimiter: u8) -> Vec<Line> {
    let mut reader = csv::ReaderBuilder::new()
        .delimiter(delimiter)
        .has_headers(false)
        .flexible(true)
        .from_reader(text.as_bytes());
    let (mut counted_to, mut number) = (0, 1);
    // Text that is already decoded, in rows of any length, leaves the reader nothing to refuse.
    let lines = reader.records().flatten().map(|record| {
        // The reader's position for a record lies before any line ends that lead up to it.
        let start = record.position().map_or(0, |position| position.byte() as usize);
        let start = start + text.bytes().skip(start).take_while(|byte| b"\r\n".contains(byte)).count();
        number += text.as_bytes()[counted_to..start].iter().filter(|&&byte| byte == b'\n').count() as u64;
        counted_to = start;
        (number, record.iter().map(cell).collect::<Vec<_>>())
    });
    lines.filter(|(_, cells)| cells.iter().any(|cell| !cell.is_empty())).collect()
}

/// A quote that follows a space opens no quoted field, but whoever typed it meant one.
fn cell(text: &str) -> String {
    let text = text.trim();
    text.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).unwrap_or(text).trim().to_owned()
}

impl Header {
    /// There is none unless the cells name both columns. A time's heading may end in a unit: `time (us)`.
    fn of(cells: &[String]) -> Result<Option<Header>, String> {
        let (mut kernels, mut times) = (Vec::new(), Vec::new());
        for (column, cell) in cells.iter().enumerate() {
            let cell = cell.to_lowercase();
            let words: Vec<&str> =
                cell.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).collect();
            match words[..] {
                ["kernel"] | ["kernel", "name"] => kernels.push(column),
                ["time"] => times.push((column, None)),
                ["time", unit] | ["time", "in", unit] if units::time(&format!("1{unit}")).is_ok() => {
                    times.push((column, Some(unit.to_owned())));
                }
                _ => {}
            }
        }
        match (&kernels[..], &times[..]) {
            ([], _) | (_, []) => Ok(None),
            (&[kernel], [(time, unit)]) => {
                Ok(Some(Header { kernel, time: *time, unit: unit.clone(), width: cells.len() }))
            }
            ([_], _) => Err("two columns are called `time`; keep one".to_owned()),
            _ => Err("two columns are called `kernel`; keep one".to_owned()),
        }
    }
}

fn rows(header: &Header, lines: &[Line], delimiter: u8) -> Result<Vec<Row>, (u64, String)> {
    let time_cells = lines.iter().filter_map(|(_, cells)| cells.get(header.time));
    let mark = time_cells.filter_map(|cell| decimal_mark(cell)).next().or((delimiter == b',').then_some('.'));
    let mut rows = Vec::new();
    // A remark has no time beside it.
    let is_remark = |cells: &[String]| {
        cells[0].starts_with('#')
            && cells.get(header.time).is_none_or(|time| header.time == 0 || digits(time).0.is_empty())
    };
    for (line, cells) in lines.iter().filter(|(_, cells)| !is_remark(cells)) {
        let refuse = |cause: String| (*line, cause);
        let [kernel, time] =
            [header.kernel, header.time].map(|column| cells.get(column).map_or("", String::as_str));
        if cells.iter().skip(header.width).any(|cell| !cell.is_empty()) {
            let cause =
                "this row has more cells than the header; put a cell that holds the separator in quotes";
            return Err(refuse(cause.to_owned()));
        } else if kernel.is_empty() && !time.is_empty() {
            return Err(refuse(format!("the time `{time}` has no kernel beside it")));
        } else if kernel.contains('\n') {
            return Err(refuse("a quote opens here and does not close on this line".to_owned()));
        } else if !kernel.is_empty() {
            let time = (!time.is_empty()).then(|| read_time(time, header.unit.as_deref(), mark)).transpose();
            let time = time.map_err(|cause| refuse(format!("the time of `{kernel}`: {cause}")))?;
            rows.push(Row { line: *line, kernel: unguarded(kernel).to_owned(), time });
        }
    }
    Ok(rows)
}

/// A name without the quote that keeps a spreadsheet from taking it for a formula.
fn unguarded(name: &str) -> &str {
    name.strip_prefix('\'').filter(|rest| rest.starts_with(['=', '+', '-', '@'])).unwrap_or(name)
}

/// The digits of a cell with their points and commas, and the rest.
fn digits(cell: &str) -> (&str, &str) {
    cell.split_at(cell.find(|c: char| !c.is_ascii_digit() && c != '.' && c != ',').unwrap_or(cell.len()))
}

/// Whether `mark` can be what divides these digits into thousands.
fn groups_thousands(digits: &str, mark: char) -> bool {
    let mut groups = digits.split(mark);
    groups.next().is_some_and(|first| (1..=3).contains(&first.len()) && !first.starts_with('0'))
        && groups.all(|group| group.len() == 3)
}

/// The decimal mark, if this cell shows which it is. `1,250` and `1.250` do not.
fn decimal_mark(cell: &str) -> Option<char> {
    let digits = digits(cell).0;
    let last = digits.chars().rfind(|c| !c.is_ascii_digit())?;
    let is_mixed = digits.contains('.') && digits.contains(',');
    (is_mixed || digits.matches(last).count() == 1 && !groups_thousands(digits, last)).then_some(last)
}

/// `mark` is the column's decimal mark, if anything shows it.
fn read_time(cell: &str, unit: Option<&str>, mark: Option<char>) -> Result<Time, String> {
    let (digits, rest) = digits(cell.strip_prefix('+').unwrap_or(cell));
    let after_separator = rest.strip_prefix(|c: char| c.is_whitespace() || "'’".contains(c));
    if after_separator.is_some_and(|after| after.starts_with(|c: char| c.is_ascii_digit())) {
        return Err(format!("`{cell}` has a space or an apostrophe between its digits; write it without"));
    }
    let Some(mark) = decimal_mark(cell).or(mark).or((!digits.contains(['.', ','])).then_some('.')) else {
        return Err(format!(
            "`{cell}` may have a decimal mark or a thousands separator; write it with a fourth decimal, or with no \
             separator"
        ));
    };
    let (whole, fraction) = digits.split_once(mark).unwrap_or((digits, ""));
    let separator = if mark == '.' { ',' } else { '.' };
    if digits.is_empty() && !rest.starts_with('-')
        || fraction.contains(['.', ','])
        || whole.contains(separator) && !groups_thousands(whole, separator)
    {
        return Err(format!(
            "`{cell}` is not a time such as `12.5us`; leave the cell empty if it is not known"
        ));
    } else if digits.is_empty() {
        return Err(format!("`{cell}` is not a time from 0 up"));
    }
    let point = if fraction.is_empty() { "" } else { "." };
    let text = format!("{}{point}{fraction}{rest}", whole.replace(separator, ""));
    let own_unit = text[number_length(&text)..].trim();
    let time = match unit {
        _ if !own_unit.is_empty() && units::time(&format!("1{own_unit}")).is_err() => {
            return Err(format!("`{cell}` does not end in a unit of time: ps, ns, us, ms or s"));
        }
        Some(unit) if own_unit.is_empty() => units::time(&(text + unit))?,
        None if own_unit.is_empty() => units::time(&text).map_err(|_| {
            format!("`{cell}` has no unit; write it as in `{cell}us`, or name the unit in the header, as in `time (us)`")
        })?,
        _ => units::time(&text)?,
    };
    if time > Time::LIMIT { Err(format!("`{cell}` is past the limit of 53 days")) } else { Ok(time) }
}
