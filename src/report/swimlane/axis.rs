//! The time axis that all panels share.

use std::ops::Range;

use plotters::style::text_anchor::HPos;

use crate::engine::Time;
use crate::report::figure::Figure;
use crate::report::font::Font;
use crate::report::palette::{MUTED, RULE};

/// Maps picoseconds to pixels. Times before a panel's zero are negative.
#[derive(Clone)]
pub(super) struct Axis {
    pub times: Range<f64>,
    pub columns: Range<i32>,
    /// The instant of a trace that lies at 0.
    pub zero: Time,
}

impl Axis {
    pub fn width(&self) -> i32 {
        self.columns.end - self.columns.start
    }

    /// Pixels from the left edge; outside the plot for a time outside the window.
    pub fn offset(&self, time: Time) -> f64 {
        self.scale(time.ps() as f64 - self.zero.ps() as f64)
    }

    fn scale(&self, ps: f64) -> f64 {
        (ps - self.times.start) * f64::from(self.width()) / (self.times.end - self.times.start)
    }

    /// The figure's column for an offset, kept inside the plot.
    pub fn column(&self, offset: f64) -> i32 {
        self.columns.start + (offset.round() as i32).clamp(0, self.width())
    }

    /// Round times, about a dozen of them, with their labels.
    fn ticks(&self) -> Vec<(f64, String)> {
        let length = self.times.end - self.times.start;
        let steps = (0..19).flat_map(|power| [1, 2, 5].map(|digit| (digit * 10_u64.pow(power)) as f64));
        let step = steps.into_iter().find(|step| length / step <= 14.0).unwrap_or(length);
        let largest = self.times.end.max(-self.times.start);
        let units = [(1e12, "s"), (1e9, "ms"), (1e6, "us")];
        let (size, unit) = units.into_iter().find(|(size, _)| largest >= 3.0 * size).unwrap_or((1e3, "ns"));
        let decimals =
            (0..12).find(|&places| step * 10_u64.pow(places) as f64 >= size).unwrap_or(12) as usize;
        let (first, last) = ((self.times.start / step).ceil() as i64, (self.times.end / step).floor() as i64);
        let label =
            |ps: f64| if ps == 0.0 { "0".to_owned() } else { format!("{:.decimals$} {unit}", ps / size) };
        (first..=last).map(|index| index as f64 * step).map(|ps| (ps, label(ps))).collect()
    }

    pub fn draw_grid(&self, figure: &mut Figure, rows: Range<i32>) {
        let lines = self.ticks().into_iter().map(|(ps, _)| self.column(self.scale(ps)));
        figure.skyline(lines.map(|x| (x..x + 1, rows.start)).collect(), rows.end, RULE);
    }

    /// Draws the ruler at the foot of the figure.
    pub fn draw(&self, figure: &mut Figure) {
        let y = figure.height;
        figure.rect(self.columns.clone(), y..y + 1, MUTED);
        for (ps, label) in self.ticks() {
            let x = self.column(self.scale(ps));
            figure.rect(x..x + 1, y..y + 5, MUTED);
            figure.text(&label, (x, y + 15), HPos::Center, Font::plain(14, MUTED));
        }
        figure.height += 26;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn labels(times: Range<f64>) -> Vec<String> {
        Axis { times, columns: 0..100, zero: Time::ZERO }
            .ticks()
            .into_iter()
            .map(|(_, label)| label)
            .collect()
    }

    #[test]
    fn ticks_are_round_and_in_a_readable_unit() {
        assert_eq!(labels(-120e6..957e6)[..3], ["-100 us", "0", "100 us"]);
        assert_eq!(labels(0.0..25.4e9)[..2], ["0", "2 ms"]);
        assert_eq!(labels(500.01e6..500.6e6)[..2], ["500.05 us", "500.10 us"]);
        assert_eq!(labels(0.0..1.0), ["0", "0.001 ns"]);
    }
}
