//! The one error type: something that the user gave us cannot be used.

/// Bad input or usage. It prints as `where: why`.
///
/// A simulated system that hangs or races is not an error: it is a diagnostic in the result.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{place}: {cause}")]
pub struct Error {
    place: Box<str>,
    cause: Box<str>,
}

/// A value, or the reason why the input was refused.
pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    /// `place` is a file with a position in it, or the flag that holds the value.
    pub(crate) fn new(place: impl ToString, cause: impl ToString) -> Error {
        Error { place: place.to_string().into(), cause: cause.to_string().into() }
    }

    pub(crate) fn place(&self) -> &str {
        &self.place
    }

    pub(crate) fn cause(&self) -> &str {
        &self.cause
    }
}

/// "unknown kernel `wrok`; did you mean `work`?", or the choices when none is near.
pub(crate) fn unknown<S: AsRef<str>>(what: &str, name: &str, known: impl IntoIterator<Item = S>) -> String {
    let mut known: Vec<String> = known.into_iter().map(|name| name.as_ref().to_owned()).collect();
    known.sort();
    known.dedup();
    let typed = name.trim().to_lowercase();
    let likeness = |other: &str| strsim::normalized_damerau_levenshtein(&typed, &other.to_lowercase());
    let nearest = known.iter().rev().max_by(|a, b| likeness(a).total_cmp(&likeness(b)));
    match nearest {
        Some(near) if likeness(near) >= 0.5 => format!("unknown {what} `{name}`; did you mean `{near}`?"),
        Some(_) if known.len() <= 40 => {
            format!("unknown {what} `{name}`; expected one of: {}", known.join(", "))
        }
        Some(_) => format!("unknown {what} `{name}`"),
        None => format!("unknown {what} `{name}`; none is defined"),
    }
}
