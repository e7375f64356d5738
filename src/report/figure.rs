//! A picture as a list of marks, which plotters turns into SVG or PNG.

use std::collections::BTreeSet;
use std::io::{self, Write};
use std::ops::Range;

use plotters::backend::{BitMapBackend, DrawingBackend, SVGBackend};
use plotters::style::text_anchor::{HPos, Pos, VPos};
use plotters::style::{Color, RGBAColor, WHITE};

use super::fallback::Fallback;
use super::font::Font;
use crate::io::text::printable;

/// A PNG has this many dots to the pixel, which keeps small text sharp.
const DOTS: i32 = 2;

pub(super) type Point = (i32, i32);

enum Mark {
    /// Rectangles that stand on one line, from left to right: each one's columns and top.
    Skyline {
        towers: Vec<(Range<i32>, i32)>,
        ground: i32,
        colour: RGBAColor,
    },
    Line {
        points: Vec<Point>,
        colour: RGBAColor,
    },
    Polygon {
        points: Vec<Point>,
        colour: RGBAColor,
    },
    Text {
        text: String,
        at: Point,
        align: HPos,
        font: Font,
    },
}

/// Marks are drawn in the order in which they were added, on white.
pub(super) struct Figure {
    pub width: i32,
    pub height: i32,
    marks: Vec<Mark>,
}

impl Figure {
    pub fn new(width: i32) -> Figure {
        Figure { width, height: 0, marks: Vec::new() }
    }

    pub fn rect(&mut self, x: Range<i32>, y: Range<i32>, colour: impl Color) {
        self.skyline(vec![(x, y.start)], y.end, colour);
    }

    /// Many rectangles of one colour. They make a single SVG element, a third of the size.
    pub fn skyline(&mut self, towers: Vec<(Range<i32>, i32)>, ground: i32, colour: impl Color) {
        if !towers.is_empty() {
            self.marks.push(Mark::Skyline { towers, ground, colour: colour.to_rgba() });
        }
    }

    pub fn line(&mut self, points: Vec<Point>, colour: impl Color) {
        self.marks.push(Mark::Line { points, colour: colour.to_rgba() });
    }

    pub fn arrow(&mut self, from: Point, to: Point, colour: impl Color) {
        let (dx, dy) = (f64::from(to.0 - from.0), f64::from(to.1 - from.1));
        let length = libm::hypot(dx, dy).max(1.0);
        let barb = |side: f64| {
            let (x, y) = (8.0 * dx + side * dy, 8.0 * dy - side * dx);
            (to.0 - (x / length).round() as i32, to.1 - (y / length).round() as i32)
        };
        self.line(vec![from, to], colour.to_rgba());
        self.marks.push(Mark::Polygon { points: vec![to, barb(3.0), barb(-3.0)], colour: colour.to_rgba() });
    }

    /// `at` is level with the middle of the text.
    pub fn text(&mut self, text: &str, at: Point, align: HPos, font: Font) {
        self.marks.push(Mark::Text { text: printable(text).into_owned(), at, align, font });
    }

    /// Text that is shortened to `room` pixels, or left out.
    pub fn fitted(&mut self, text: &str, at: Point, align: HPos, font: Font, room: i32) {
        if let Some(text) = font.fit(text, room) {
            self.text(&text, at, align, font);
        }
    }

    pub fn svg(&self, out: &mut dyn Write) -> io::Result<()> {
        let mut text = String::new();
        let backend = SVGBackend::with_string(&mut text, (self.width as u32, self.height as u32));
        self.draw(backend, 1, &Fallback::default())?;
        out.write_all(text.as_bytes())
    }

    /// Warns on standard error of letters that no font has.
    pub fn png(&self, out: &mut dyn Write) -> io::Result<()> {
        let fallback = Fallback::from_system(self.lacking_letters());
        if let Some(warning) = fallback.warning() {
            // A failure to print the warning must not lose the picture.
            let _ = writeln!(io::stderr(), "{warning}");
        }
        let (width, height) = ((self.width * DOTS) as u32, (self.height * DOTS) as u32);
        let mut dots = vec![0; 3 * width as usize * height as usize];
        self.draw(BitMapBackend::with_buffer(&mut dots, (width, height)), DOTS, &fallback)?;
        let mut encoder = png::Encoder::new(out, width, height);
        encoder.set_color(png::ColorType::Rgb);
        encoder.set_compression(png::Compression::Default);
        encoder.set_filter(png::FilterType::Up);
        let mut writer = encoder.write_header()?;
        writer.write_image_data(&dots)?;
        Ok(writer.finish()?)
    }

    /// The figure's letters that the embedded font does not have.
    fn lacking_letters(&self) -> BTreeSet<char> {
        let mut letters = BTreeSet::new();
        for mark in &self.marks {
            if let Mark::Text { text, font, .. } = mark {
                letters.extend(text.chars().filter(|&letter| font.lacks(letter)));
            }
        }
        letters
    }

    fn draw(
        &self,
        mut backend: impl DrawingBackend<ErrorType: 'static>,
        scale: i32,
        fallback: &Fallback,
    ) -> io::Result<()> {
        let is_vector = scale == 1;
        let dot = |&(x, y): &Point| (x * scale, y * scale);
        let fill = |backend: &mut _, from: Point, to: Point, colour: &RGBAColor| {
            DrawingBackend::draw_rect(backend, dot(&from), dot(&to), &colour.filled(), true)
        };
        let background = fill(&mut backend, (0, 0), (self.width, self.height), &WHITE.to_rgba());
        let marks = self.marks.iter().try_for_each(|mark| match mark {
            Mark::Skyline { towers, ground, colour } if is_vector && towers.len() > 2 => {
                backend.fill_polygon(outline(towers, *ground), &colour.filled())
            }
            Mark::Skyline { towers, ground, colour } => towers
                .iter()
                .try_for_each(|(x, top)| fill(&mut backend, (x.start, *top), (x.end, *ground), colour)),
            Mark::Line { points, colour } => {
                backend.draw_path(points.iter().map(dot), &colour.stroke_width(scale as u32))
            }
            Mark::Polygon { points, colour } => {
                backend.fill_polygon(points.iter().map(dot), &colour.filled())
            }
            Mark::Text { text, at, align, font } if is_vector => backend.draw_text(
                text,
                &font.description().color(&font.colour).pos(Pos::new(*align, VPos::Center)),
                *at,
            ),
            Mark::Text { text, at, align, font } => {
                let halves = match align {
                    HPos::Left => 0,
                    HPos::Center => 1,
                    HPos::Right => 2,
                };
                let (left, middle) = dot(&(at.0 - font.width(text) * halves / 2, at.1));
                font.dots(text, scale, fallback).into_iter().try_for_each(|((x, y), cover)| {
                    backend.draw_pixel((left + x, middle + y), font.colour.mix(cover).to_backend_color())
                })
            }
        });
        background.and(marks).and_then(|()| backend.present()).map_err(io::Error::other)
    }
}

/// The corners of a skyline, without those that touching towers hide.
fn outline(towers: &[(Range<i32>, i32)], ground: i32) -> Vec<Point> {
    let mut points = Vec::with_capacity(4 * towers.len());
    for (x, top) in towers {
        if points.pop_if(|last| *last == (x.start, ground)).is_none() {
            points.push((x.start, ground));
        }
        points.extend([(x.start, *top), (x.end, *top), (x.end, ground)]);
    }
    points
}
