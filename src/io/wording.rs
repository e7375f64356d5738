//! Parsers' messages, put in the terms of the file.

use crate::error::unknown;

const TERMS: [(&str, &str); 8] = [
    ("missing field", "missing key"),
    ("recursion limit exceeded", "nested too deep"),
    ("a sequence", "a list"),
    ("a map", "an object"),
    (": sequence", ": list"),
    (": map", ": object"),
    ("invalid type:", "found"),
    ("invalid value:", "found"),
];

/// Rewords serde's messages in JSON's terms.
pub(crate) fn plain_words(message: &str) -> String {
    for (prefix, what) in [("unknown field `", "key"), ("unknown variant `", "value")] {
        if let Some((name, known)) =
            message.strip_prefix(prefix).and_then(|rest| rest.rsplit_once("`, expected"))
        {
            return unknown(what, name, known.split('`').skip(1).step_by(2));
        }
    }
    let message = match message.rsplit_once("expected ") {
        Some((found, wanted)) => format!("{found}expected {}", plain_type(wanted)),
        None => message.to_owned(),
    };
    TERMS.into_iter().fold(message, |message, (serde, json)| message.replace(serde, json))
}

fn plain_type(name: &str) -> String {
    match name {
        "f32" | "f64" => "a number".to_owned(),
        "usize" => "a whole number from 0".to_owned(),
        "u8" | "u16" | "u32" | "u64" => format!("a whole number from 0 that fits {} bits", &name[1..]),
        "i8" | "i16" | "i32" | "i64" => format!("a whole number that fits {} bits", &name[1..]),
        _ if name.starts_with("struct ") => "an object".to_owned(),
        _ => name.to_owned(),
    }
}

/// A little of the line from `offset` on.
pub(super) fn excerpt(text: &str, offset: usize) -> String {
    text[text.floor_char_boundary(offset)..].chars().take(16).take_while(|c| !"\r\n".contains(*c)).collect()
}
