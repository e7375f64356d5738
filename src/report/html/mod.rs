//! One offline file with the summary, the explanation and an interactive swimlane.
//!
//! The page, its style and its scripts are in `web/src`. All that is added here is their data, as
//! JSON, so no name passes through HTML.

mod data;

use std::io::{self, Write};

use serde::Serialize;

use super::explanation::{self, Section};
use super::palette::Palette;
use super::{Panel, View, swimlane};
use data::Run;

const PAGE: &str = include_str!("../../../web/src/page.html");
const STYLE: &str = include_str!("../../../web/src/page.css");
/// Each comes after those that it imports.
const SCRIPTS: [&str; 7] = [
    include_str!("../../../web/src/dom.js"),
    include_str!("../../../web/src/tree.js"),
    include_str!("../../../web/src/painter.js"),
    include_str!("../../../web/src/timeline.js"),
    include_str!("../../../web/src/tasks.js"),
    include_str!("../../../web/src/controls.js"),
    include_str!("../../../web/src/main.js"),
];

/// `web/src/types.d.ts` describes this for the scripts.
#[derive(Serialize)]
struct Page<'a> {
    title: &'a str,
    summary: &'a str,
    failed: bool,
    compared: bool,
    axis: &'static str,
    sections: Vec<Section>,
    caveats: Vec<String>,
    runs: Vec<Run<'a>>,
}

pub(super) fn write(panels: &[Panel], view: &View, out: &mut dyn Write) -> io::Result<()> {
    let explanations = explanation::of(panels);
    let palette = Palette::new(panels);
    let runs = panels.iter().zip(&explanations);
    let page = Page {
        title: panels.first().map_or("", |panel| &panel.trace.name),
        summary: &view.summary,
        failed: view.failed || panels.iter().any(|panel| panel.trace.failed()),
        compared: view.compared,
        axis: swimlane::caption(panels),
        sections: explanation::sections(&explanations),
        caveats: explanation::caveats(&explanations).collect(),
        runs: runs
            .map(|(panel, (_, it))| Run::new(panel, it, swimlane::zero(panel, panels), &palette, view))
            .collect(),
    };
    let styled = PAGE.replace("<!-- style -->", &format!("<style>\n{STYLE}</style>"));
    let (head, tail) = styled.split_once("<!-- scripts -->").unwrap_or((&styled, ""));
    write!(out, r#"{head}<script id="data" type="application/json">"#)?;
    page.serialize(&mut serde_json::Serializer::with_formatter(&mut *out, WithinScript))?;
    // Modules in one file cannot import each other, so they become one.
    let lines = SCRIPTS.iter().flat_map(|script| script.lines()).filter(|line| !line.starts_with("import "));
    write!(
        out,
        "</script>\n<script type=\"module\">\n{}\n</script>{tail}",
        lines.collect::<Vec<_>>().join("\n")
    )
}

/// JSON with no `<`, which could end the element that holds it.
struct WithinScript;

impl serde_json::ser::Formatter for WithinScript {
    fn write_string_fragment<W: ?Sized + Write>(&mut self, out: &mut W, fragment: &str) -> io::Result<()> {
        out.write_all(fragment.replace('<', "\\u003c").as_bytes())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::report::fixtures::{HOSTILE, chain};

    #[test]
    fn the_data_keeps_names_and_cannot_end_its_script() {
        let (trace, mut bytes) = (chain(&[HOSTILE, "<!--"]), Vec::new());
        write(&[Panel { title: HOSTILE, trace: &trace }], &View::default(), &mut bytes).unwrap();
        let page = String::from_utf8(bytes).unwrap();
        let data = page.split_once("application/json\">").unwrap().1.split_once('<').unwrap().0;
        let run = &serde_json::from_str::<Value>(data).unwrap()["runs"][0];
        assert_eq!([&run["title"], &run["names"][0], &run["names"][1]], [HOSTILE, HOSTILE, "<!--"]);
        let bars = &run["ranks"][0]["clusters"][0]["cores"][0]["lane"]["levels"][0];
        assert_eq!((&bars["start"], &run["edges"]), (&json!([2000.0, 12000.0]), &json!([[0, 1]])));
    }
}
