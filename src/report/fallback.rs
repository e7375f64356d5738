//! The machine's own fonts, for the letters of a PNG that the embedded font lacks.

use std::collections::BTreeSet;

use ab_glyph::{Font, FontVec};
use fontdb::{Database, FaceInfo, Style, Weight};

#[derive(Default)]
pub(super) struct Fallback {
    fonts: Vec<FontVec>,
    /// The letters that no installed font has either.
    pub missing: BTreeSet<char>,
}

impl Fallback {
    /// Looks at no file unless there are letters to find.
    pub fn from_system(letters: BTreeSet<char>) -> Fallback {
        let mut installed = Database::new();
        if !letters.is_empty() {
            installed.load_system_fonts();
        }
        Fallback::choose(&installed, letters)
    }

    pub fn choose(installed: &Database, letters: BTreeSet<char>) -> Fallback {
        let mut fallback = Fallback { fonts: Vec::new(), missing: letters };
        // macOS has a font that draws one box for all the letters of a script.
        let usable = installed.faces().filter(|face| !face.post_script_name.contains("LastResort"));
        let mut faces: Vec<_> = usable.collect();
        faces.sort_by_key(|face| preference(face));
        for face in faces {
            if fallback.missing.is_empty() {
                break;
            }
            let helpful = installed.with_face_data(face.id, |bytes, index| {
                let font = ab_glyph::FontRef::try_from_slice_and_index(bytes, index).ok()?;
                let helps = fallback.missing.iter().any(|&letter| has(&font, letter));
                helps.then(|| FontVec::try_from_vec_and_index(bytes.to_vec(), index).ok())?
            });
            if let Some(font) = helpful.flatten() {
                fallback.missing.retain(|&letter| !has(&font, letter));
                fallback.fonts.push(font);
            }
        }
        fallback
    }

    pub fn font_for(&self, letter: char) -> Option<&FontVec> {
        self.fonts.iter().find(|font| has(font, letter))
    }

    /// What to tell the user, if some letters have no font.
    pub fn warning(&self) -> Option<String> {
        let first = self.missing.first()?;
        let others = match self.missing.len() - 1 {
            0 => String::new(),
            count => format!(" and {count} more"),
        };
        Some(format!(
            "warning: no installed font has `{first}` (U+{:04X}){others}, so the PNG shows each such character \
             as its code in a box. Install a font that has them, such as Noto Sans CJK for Chinese, or write an .svg",
            u32::from(*first)
        ))
    }
}

/// Upright sans-serif faces come first, and of Noto's regional ones that for Simplified Chinese.
fn preference(face: &FaceInfo) -> impl Ord + '_ {
    let name = &face.post_script_name;
    let weight = face.weight.0.abs_diff(Weight::NORMAL.0);
    (face.style != Style::Normal, weight, name.contains("Serif"), !name.contains("CJKsc"), name)
}

/// A font of coloured bitmaps, as for emoji, has no outline to draw.
fn has(font: &impl Font, letter: char) -> bool {
    let glyph = font.glyph_id(letter);
    glyph.0 != 0 && (letter.is_whitespace() || font.outline(glyph).is_some())
}
