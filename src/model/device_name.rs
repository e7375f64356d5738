//! What a driver's name for a device, such as `NVIDIA A100-SXM4-40GB`, says of its model.

use super::builtin_names;

fn has_word(name: &str, wanted: &str) -> bool {
    name.split(|letter: char| !letter.is_alphanumeric()).any(|word| word.eq_ignore_ascii_case(wanted))
}

/// The built-in model that a word of the name names. One with no digit in its name, such as `cuda`, is no chip's.
pub(crate) fn builtin_for_device(name: &str) -> Option<&'static str> {
    let is_chip = |model: &str| model.contains(|letter: char| letter.is_ascii_digit());
    builtin_names().into_iter().find(|model| is_chip(model) && has_word(name, model))
}

/// Whether it is a card for a PCIe slot. The built-in models have the NVSwitch of an SXM board, which those lack.
pub(crate) fn is_pcie_card(name: &str) -> bool {
    has_word(name, "PCIe") || has_word(name, "NVL")
}
