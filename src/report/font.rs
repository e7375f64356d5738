//! The embedded font: how wide text is, and which dots it covers.

use std::sync::LazyLock;

use ab_glyph::{Font as _, FontRef, Glyph, PxScaleFont, ScaleFont, point};
use plotters::style::{FontDesc, FontStyle, RGBColor};

use super::text::printable;

/// The embedded font, then what an SVG viewer may use in its place.
const FAMILY: &str = "DejaVu Sans, Verdana, Helvetica, Arial, sans-serif";

static FACES: LazyLock<[FontRef; 2]> = LazyLock::new(|| {
    let bytes = [dejavu::sans::regular(), dejavu::sans::bold()];
    bytes.map(|bytes| FontRef::try_from_slice(bytes).expect("the embedded font is valid"))
});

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

    /// The glyphs of a line that starts at 0, and where it ends.
    fn lay_out(self, text: &str, scale: i32) -> (Vec<Glyph>, f32) {
        let face = self.face(scale);
        let (mut glyphs, mut x) = (Vec::<Glyph>::new(), 0.0);
        for id in text.chars().map(|letter| face.glyph_id(letter)) {
            x += glyphs.last().map_or(0.0, |last| face.kern(last.id, id));
            // Capitals are about 0.62 of a line high, so this baseline centres them on 0.
            glyphs.push(id.with_scale_and_position(face.scale, point(x, (0.29 * face.scale.y).round())));
            x += face.h_advance(id);
        }
        (glyphs, x)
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
    pub fn dots(self, text: &str, scale: i32) -> Vec<((i32, i32), f64)> {
        let face = self.face(scale);
        let mut dots = Vec::new();
        for outline in self.lay_out(text, scale).0.into_iter().filter_map(|glyph| face.outline_glyph(glyph)) {
            let corner = outline.px_bounds().min;
            outline.draw(|x, y, cover| {
                if cover > 0.01 {
                    dots.push((
                        (corner.x as i32 + x as i32, corner.y as i32 + y as i32),
                        cover.min(1.0).into(),
                    ));
                }
            });
        }
        dots
    }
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
}
