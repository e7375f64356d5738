//! A sweep as a table, as CSV, and as a plot of latency.

use std::io::{self, Write};
use std::ops::Range;
use std::path::Path;

use plotters::style::text_anchor::HPos;
use serde_json::{Value, json};

use super::figure::Figure;
use super::font::Font;
use super::palette::{self, ALARM, INK, MUTED, RULE};
use super::{Format, Page};
use crate::analysis::study::Setting;
use crate::analysis::study::sweep::{Leader, Point, Results, Totals};
use crate::engine::Time;
use crate::error::{Error, Result};
use crate::io::text::csv_text;
use crate::io::write_whole;

const MAX_ROWS: usize = 64;
const MAX_TIED: usize = 6;
const MAX_SERIES: usize = 16;
const COLUMNS: Range<i32> = 100..960;
const ROWS: Range<i32> = 60..440;
const TIMES: [&str; 6] =
    ["latency_ns", "latency_min_ns", "latency_max_ns", "makespan_ns", "orchestration_ns", "ring_stall_ns"];

fn times(totals: &Totals) -> [f64; 6] {
    [
        totals.latency,
        totals.range[0],
        totals.range[1],
        totals.makespan,
        totals.orchestration,
        totals.ring_stall,
    ]
    .map(Time::ns)
}

/// Refuses what [`write`] would, before the sweep is spent on it.
pub(crate) fn check_path(path: &Path) -> Result<()> {
    match Format::of(path) {
        Ok(Format::Csv | Format::Svg | Format::Png) => super::check_folder(path),
        _ => Err(Error::new(path.display(), "a sweep is written as .csv, .svg or .png")),
    }
}

pub(crate) fn write(path: &Path, results: &Results) -> Result<()> {
    let format = Format::of(path)?;
    write_whole(path, |out| match format {
        Format::Svg => plot(results).svg(out),
        Format::Png => plot(results).png(out),
        _ => csv(results, out),
    })
}

fn csv(Results { plan, points }: &Results, out: &mut dyn Write) -> io::Result<()> {
    let mut writer = csv::Writer::from_writer(out);
    let keys = plan.grid.axes().iter().map(|axis| axis.key.as_str());
    writer.write_record(
        keys.chain(["status", "tasks"])
            .chain(TIMES)
            .chain(["message"])
            .map(|title| csv_text(title).into_owned()),
    )?;
    // A spreadsheet does not take a negative number for a formula, so numbers need no escape.
    let cell =
        |text: &str| if text.parse::<f64>().is_ok() { text.to_owned() } else { csv_text(text).into_owned() };
    for (&index, point) in points {
        let mut record: Vec<_> = plan.grid.point(index).iter().map(|setting| cell(&setting.value)).collect();
        match point {
            Point::Finished(totals) => {
                record.extend(["ok".to_owned(), totals.tasks.to_string()]);
                record.extend(
                    times(totals)
                        .map(|ns| ns.to_string())
                        .into_iter()
                        .chain([cell(totals.caveat.as_deref().unwrap_or_default())]),
                );
            }
            Point::Failed { kind, message } => record
                .extend([kind, ""].into_iter().chain([""; TIMES.len()]).chain([message.as_str()]).map(cell)),
        }
        writer.write_record(record)?;
    }
    writer.flush()
}

/// Gives the rows of the CSV as a list of objects.
pub(crate) fn json(Results { plan, points }: &Results) -> Value {
    let row = |(&index, point): (&usize, &Point)| {
        let settings: Value =
            plan.grid.point(index).into_iter().map(|Setting { key, value }| (key, value)).collect();
        match point {
            Point::Finished(totals) => {
                let mut row = json!({ "settings": settings, "status": "ok", "tasks": totals.tasks });
                TIMES.into_iter().zip(times(totals)).for_each(|(key, ns)| row[key] = json!(ns));
                totals.caveat.iter().for_each(|caveat| row["message"] = json!(caveat));
                row
            }
            Point::Failed { kind, message } => {
                json!({ "settings": settings, "status": kind, "message": message })
            }
        }
    };
    points.iter().map(row).collect()
}

impl Page {
    pub fn sweep(&mut self, Results { plan, points }: &Results) {
        let keys = plan.grid.axes().iter().map(|axis| axis.key.as_str());
        let row = |(&index, point): (&usize, &Point)| {
            let cells = match point {
                Point::Finished(totals) => {
                    let status =
                        totals.caveat.as_ref().map_or("ok".to_owned(), |caveat| format!("ok, but {caveat}"));
                    [totals.latency.to_string(), totals.makespan.to_string(), status]
                }
                Point::Failed { kind, .. } => ["", "", kind].map(str::to_owned),
            };
            plan.grid.point(index).into_iter().map(|setting| setting.value).chain(cells).collect()
        };
        self.table(
            &keys.chain([">latency", ">makespan", "status"]).collect::<Vec<_>>(),
            points.iter().take(MAX_ROWS).map(row),
        );
        if points.len() > MAX_ROWS {
            self.text(format!("These are the first {MAX_ROWS} points. A .csv output has them all."));
        }
    }

    pub fn leader(&mut self, Results { plan, points }: &Results, Leader { point, rivals }: &Leader) {
        let settings = |index: usize| Setting::join(&plan.grid.point(index));
        let Some(totals) = points[point].totals() else { return };
        let is_apart = |other: &Totals| other.caveat.is_some() && totals.caveat.is_none();
        let among = if points.values().filter_map(Point::totals).any(is_apart) {
            " of those that the chip can run"
        } else {
            ""
        };
        self.text(match rivals.as_deref() {
            Some([]) => format!("Fastest{among}: {} with {}", totals.latency, settings(*point)),
            Some(rivals) => {
                let mut tied: Vec<_> = [point].into_iter().chain(rivals).copied().collect();
                tied.sort_unstable();
                let named: Vec<_> = tied.iter().take(MAX_TIED).map(|&index| settings(index)).collect();
                let rest = if tied.len() > MAX_TIED { format!("; and {} more", tied.len() - MAX_TIED) } else { String::new() };
                format!(
                    "The {} quickest points{among} are too close to tell apart: {}{rest}. A larger `--runs` may part them.",
                    tied.len(),
                    named.join("; ")
                )
            }
            None => "One schedule a point cannot tell which is quickest; `--runs 10` can.".to_owned(),
        });
    }
}

/// Plots the latency. The first axis runs across, evenly spaced, and each combination of the other
/// axes has a line.
fn plot(Results { plan, points }: &Results) -> Figure {
    let across = &plan.grid.axes()[0];
    let (count, lines) = (across.values.len(), plan.grid.len() / across.values.len());
    let mut figure = Figure::new(COLUMNS.end + 40);
    figure.fitted(
        &format!("{}: latency", plan.workload),
        (COLUMNS.start, 26),
        HPos::Left,
        Font::bold(18, INK),
        COLUMNS.len() as i32,
    );
    let drawn = points.iter().filter(|(index, _)| *index % lines < MAX_SERIES);
    let top = draw_scale(
        &mut figure,
        drawn.filter_map(|(_, point)| point.totals()).map(|totals| totals.range[1]).max(),
    );
    let x = |place: usize| COLUMNS.start + (COLUMNS.len() * (2 * place + 1) / (2 * count)) as i32;
    let y = |time: Time| ROWS.end - (time.share_of(top) * ROWS.len() as f64).round() as i32;
    let stride = count.div_ceil(10);
    for (place, value) in across.values.iter().enumerate().step_by(stride) {
        figure.fitted(
            value,
            (x(place), ROWS.end + 16),
            HPos::Center,
            Font::plain(14, MUTED),
            (COLUMNS.len() * stride / count) as i32 - 4,
        );
    }
    figure.fitted(
        &across.key,
        ((COLUMNS.start + COLUMNS.end) / 2, ROWS.end + 40),
        HPos::Center,
        Font::plain(14, INK),
        COLUMNS.len() as i32,
    );
    figure.height = ROWS.end + 60;
    for line in 0..lines.min(MAX_SERIES) {
        let colour = palette::series(line);
        let totals: Vec<_> = (0..count)
            .map(|place| (x(place), points.get(&(place * lines + line)).and_then(Point::totals)))
            .collect();
        for stretch in totals.split(|(_, totals)| totals.is_none()) {
            figure.line(
                stretch.iter().filter_map(|&(x, totals)| Some((x, y(totals?.latency)))).collect(),
                colour,
            );
        }
        for (x, totals) in totals {
            let Some(totals) = totals else {
                figure.text("×", (x, ROWS.end - 10 - 11 * line as i32), HPos::Center, Font::bold(16, colour));
                continue;
            };
            figure.rect(x..x + 1, y(totals.range[1])..y(totals.range[0]), colour);
            figure.rect(x - 3..x + 3, y(totals.latency) - 3..y(totals.latency) + 3, colour);
        }
        if lines > 1 {
            figure.rect(COLUMNS.start..COLUMNS.start + 12, figure.height..figure.height + 12, colour);
            caption(&mut figure, &Setting::join(&plan.grid.point(line)[1..]), Font::plain(14, INK));
        }
    }
    if lines > MAX_SERIES {
        caption(
            &mut figure,
            &format!("{} more lines are left out", lines - MAX_SERIES),
            Font::plain(14, MUTED),
        );
    }
    if points.values().any(|point| point.totals().is_none()) {
        caption(&mut figure, "× marks a point that failed", Font::plain(14, ALARM));
    }
    figure.height += 8;
    figure
}

fn caption(figure: &mut Figure, text: &str, font: Font) {
    figure.fitted(text, (COLUMNS.start + 20, figure.height + 6), HPos::Left, font, COLUMNS.len() as i32 - 20);
    figure.height += 20;
}

/// Draws grid lines at round times from zero up, and returns the time of the top line.
fn draw_scale(figure: &mut Figure, longest: Option<Time>) -> Time {
    let longest = longest.unwrap_or_default().ps().max(1);
    let mut steps = (0..19).flat_map(|power| [1, 2, 5].map(|digit| digit * 10_u64.pow(power)));
    let step = steps.find(|step| longest / step < 8).unwrap_or(longest);
    let rules = longest / step + 1;
    for rule in 0..=rules {
        let y = ROWS.end - (ROWS.len() as u64 * rule / rules) as i32;
        figure.rect(COLUMNS, y..y + 1, if rule == 0 { MUTED } else { RULE });
        figure.text(
            &Time::from_ps(step.saturating_mul(rule)).to_string().replace(".00", ""),
            (COLUMNS.start - 8, y),
            HPos::Right,
            Font::plain(14, MUTED),
        );
    }
    Time::from_ps(step) * rules
}
