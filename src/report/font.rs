//! The embedded font: how wide text is, and which dots it covers.
//!
//! A letter that it lacks gets a square, the size of a Chinese character. So a picture is laid out
//! the same whatever fonts the machine has.

use std::sync::LazyLock;

use ab_glyph::{Font as _, FontRef, GlyphId, PxScaleFont, ScaleFont, point};
use plotters::style::{FontDesc, FontStyle, RGBColor};

use super::fallback::Fallback;
use crate::io::text::printable;

/// The embedded font, then what an SVG viewer may use in its place.
const FAMILY: &str = "DejaVu Sans, Verdana, Helvetica, Arial, sans-serif";

static FACES: LazyLock<[FontRef; 2]> = LazyLock::new(|| {
    let bytes = [dejavu::sans::regular(), dejavu::sans::bold()];
    bytes.map(|bytes| FontRef::try_from_slice(bytes).expect("the embedded font is valid"))
});

/// A dot, and how much of it is covered.
type Dot = ((i32, i32), f64);

#[derive(Clone, Copy)]
pub(super) struct Font {
    /// The height of a line, in pixels.
    size: i32,
    pub colour: RGBColor,
    bold: bool,
}

impl Font {
    pub const fn plain(size: i32, colour: RGBColor) -> Font {
        Font { size, colour, bold: false }
    }

    pub const fn bold(size: i32, colour: RGBColor) -> Font {
        Font { size, colour, bold: true }
    }

    /// The same font for a viewer to draw.
    pub fn description(self) -> FontDesc<'static> {
        FontDesc::new(
            FAMILY.into(),
            self.size.into(),
            if self.bold { FontStyle::Bold } else { FontStyle::Normal },
        )
    }

    fn face(self, scale: i32) -> PxScaleFont<&'static FontRef<'static>> {
        FACES[usize::from(self.bold)].as_scaled((self.size * scale) as f32)
    }

    pub fn lacks(self, letter: char) -> bool {
        self.face(1).glyph_id(letter).0 == 0
    }

    /// The side of the square that a font's letters are designed in.
    fn em(self, scale: i32) -> f32 {
        let face = self.face(scale);
        face.h_scale_factor() * units_per_em(face.font)
    }

    /// Where each letter of a line starts, the first at 0, and where the line ends.
    fn lay_out(self, text: &str, scale: i32) -> (Vec<(char, f32)>, f32) {
        let face = self.face(scale);
        let (mut letters, mut x, mut previous) = (Vec::new(), 0.0, None);
        for letter in text.chars() {
            let glyph = face.glyph_id(letter);
            x += previous.replace(glyph).map_or(0.0, |previous| face.kern(previous, glyph));
            letters.push((letter, x));
            x += if self.lacks(letter) { self.em(scale) } else { face.h_advance(glyph) };
        }
        (letters, x)
    }

    pub fn width(self, text: &str) -> i32 {
        self.lay_out(&printable(text), 1).1.ceil() as i32
    }

    /// As much of `text` as fits in `room` pixels; none if that is too little to mean anything.
    pub fn fit(self, text: &str, room: i32) -> Option<String> {
        // No letter is narrower than two pixels, which bounds the work on a very long name.
        let letters: Vec<char> = text.chars().take(room.max(0) as usize / 2 + 1).collect();
        if letters.len() == text.chars().count() && self.width(text) <= room {
            return Some(text.to_owned());
        }
        let cut = |length: usize| letters[..length].iter().chain(&['…']).collect::<String>();
        let lengths: Vec<usize> = (4..letters.len()).collect();
        let fitting = lengths.partition_point(|&length| self.width(&cut(length)) <= room);
        lengths[..fitting].last().map(|&length| cut(length))
    }

    /// The dots of a line, from the middle of its left edge, and how much of each is covered.
    /// plotters' own rasteriser drops each glyph's side bearing, which spaces letters unevenly.
    pub fn dots(self, text: &str, scale: i32, fallback: &Fallback) -> Vec<Dot> {
        let (face, em) = (self.face(scale), self.em(scale));
        // Capitals are about 0.62 of a line high, so this baseline centres them on 0.
        let baseline = (0.29 * face.scale.y).round();
        let mut dots = Vec::new();
        for (letter, x) in self.lay_out(text, scale).0 {
            if !self.lacks(letter) {
                draw_glyph(&face, face.glyph_id(letter), (x, baseline), &mut dots);
            } else if let Some(font) = fallback.font_for(letter) {
                let face = font.as_scaled(em * font.height_unscaled() / units_per_em(font));
                let glyph = face.glyph_id(letter);
                draw_glyph(&face, glyph, (x + (em - face.h_advance(glyph)) / 2.0, baseline), &mut dots);
            } else {
                draw_code(letter, x, em, &mut dots);
            }
        }
        dots
    }
}

fn units_per_em(font: &impl ab_glyph::Font) -> f32 {
    font.units_per_em().unwrap_or(font.height_unscaled())
}

fn draw_glyph<F: ab_glyph::Font>(
    face: &PxScaleFont<F>,
    id: GlyphId,
    (x, y): (f32, f32),
    dots: &mut Vec<Dot>,
) {
    let Some(outline) = face.outline_glyph(id.with_scale_and_position(face.scale, point(x, y))) else {
        return;
    };
    let corner = outline.px_bounds().min;
    outline.draw(|x, y, cover| {
        if cover > 0.01 {
            dots.push(((corner.x as i32 + x as i32, corner.y as i32 + y as i32), cover.min(1.0).into()));
        }
    });
}

/// A letter's code point in a box, as two lines of hexadecimal digits, so that no two look alike.
fn draw_code(letter: char, left: f32, em: f32, dots: &mut Vec<Dot>) {
    let code = u32::from(letter);
    let columns = if code > 0xffff { 3 } else { 2 };
    let pitch = 0.76 * em / columns as f32;
    // A digit is about 0.55 of a line wide.
    let face = FACES[0].as_scaled(ab_glyph::PxScale { x: pitch / 0.55, y: 0.66 * em });
    for (index, digit) in format!("{code:0width$X}", width = 2 * columns).chars().enumerate() {
        let x = left + 0.1 * em + pitch * (index % columns) as f32;
        let baseline = if index < columns { -0.04 * em } else { 0.46 * em };
        draw_glyph(&face, face.glyph_id(digit), (x, baseline.round()), dots);
    }
    let (left, right, half) = (left.ceil() as i32, (left + em) as i32 - 2, (0.56 * em) as i32);
    dots.extend((left..=right).flat_map(|x| [(x, -half), (x, half)]).map(|dot| (dot, 0.5)));
    dots.extend((1 - half..half).flat_map(|y| [(left, y), (right, y)]).map(|dot| (dot, 0.5)));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_is_shortened_to_its_room_or_left_out() {
        let font = Font::plain(12, RGBColor(0, 0, 0));
        assert_eq!(font.fit("softmax", 200).as_deref(), Some("softmax"));
        assert_eq!(font.fit("softmax_prepare", font.width("softmax…")).as_deref(), Some("softmax…"));
        assert_eq!(font.fit("softmax", 12), None);
    }

    /// DejaVu Sans is 2,384 units high, with 2,048 to the em.
    #[test]
    fn a_chinese_character_is_an_em_wide() {
        let font = Font::plain(149, RGBColor(0, 0, 0));
        assert!((3 * 128..=3 * 128 + 1).contains(&font.width("矩阵乘")));
        let room = 4 * 128 + font.width("…") + 1;
        assert_eq!(font.fit("矩阵乘法内核", room).as_deref(), Some("矩阵乘法…"));
    }

    #[test]
    fn a_letter_comes_from_an_installed_font_or_else_is_drawn_as_its_code() {
        // Of the DejaVu fonts, only the serif ones have mathematical italics.
        let (italic, font) = ('\u{1d434}', Font::plain(14, RGBColor(0, 0, 0)));
        assert!(font.lacks(italic));
        let mut installed = fontdb::Database::new();
        installed.load_font_data(dejavu::serif::regular().to_vec());
        let (found, none) = (Fallback::choose(&installed, [italic, '矩'].into()), Fallback::default());
        assert_eq!(found.missing, ['矩'].into());
        assert!(found.warning().unwrap().contains("`矩` (U+77E9),"));
        let dots = |letter: char, fallback| font.dots(&letter.to_string(), 2, fallback);
        assert!(!dots(italic, &found).is_empty() && dots(italic, &found) != dots(italic, &none));
        assert_ne!(dots('矩', &none), dots('向', &none));
        let width = 2 * font.width("矩");
        for dots in [dots(italic, &found), dots(italic, &none), dots('矩', &none)] {
            assert!(dots.iter().all(|((x, _), _)| (0..width).contains(x)));
        }
    }
}
