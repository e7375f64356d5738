use super::*;
use crate::report::fixtures::{HOSTILE, chain, us};
use crate::trace::{RingLevel, RingSample, Span, SpanKind, Track, Transfer};

fn svg(traces: &[&Trace], view: &View) -> String {
    let panels: Vec<_> = traces.iter().map(|trace| Panel { title: "run", trace }).collect();
    let mut bytes = Vec::new();
    draw(&panels, view).unwrap().svg(&mut bytes).unwrap();
    String::from_utf8(bytes).unwrap()
}

fn texts(trace: &Trace, view: &View) -> Vec<String> {
    svg(&[trace], view).lines().filter(|line| !line.starts_with('<')).map(str::to_owned).collect()
}

fn has(texts: &[String], wanted: &str) -> bool {
    texts.iter().any(|text| text.contains(wanted))
}

/// The left edges and widths of the bars of one colour, without the legend's swatch.
fn bars(svg: &str, colour: &str) -> Vec<(i32, i32)> {
    let rects = svg.lines().filter(|line| line.starts_with("<rect") && line.contains(colour));
    let number = |line: &str, index| line.split('"').nth(index).unwrap().parse().unwrap();
    rects.map(|line| (number(line, 1), number(line, 5))).filter(|&(_, width)| width != 12).collect()
}

/// `ranks` ranks of `each` tasks in a row, spread over `cores` cores.
fn crowd(ranks: u32, cores: u32, each: u32) -> Trace {
    let mut trace = chain(&vec!["a"; (ranks * each) as usize]);
    trace.kernels = ["a", "b", "c"].map(str::to_owned).into();
    trace.layout.ranks = ranks;
    trace.edges.clear();
    for (index, (task, row)) in (0..).zip(trace.tasks.iter_mut().zip(&mut trace.rows)) {
        let start = u64::from(index % each / cores) * 10;
        (task.rank, task.kernel, task.submit) = (index / each, index % 7 % 3, None);
        (row.core, row.start, row.end) = (index % each % cores, us(start, 0).start, us(0, start + 9).end);
    }
    trace
}

#[test]
fn a_small_run_names_its_bars_and_folds_idle_cores_away() {
    let found = texts(&chain(&["load", "add"]), &View::default());
    for wanted in ["orchestrator", "AIC 0", "add t1", "71 idle cores not drawn", "makespan 18.00 us", "20 us"]
    {
        assert!(has(&found, wanted), "no `{wanted}` in {found:?}");
    }
    assert!(!has(&found, "AIC 1"));
    assert_eq!(svg(&[&chain(&["a", "b", "c"])], &View::default()).matches("<polyline").count(), 2);
}

#[test]
fn panels_share_colours_and_line_up_at_their_first_kernels() {
    let (first, mut second) = (chain(&["a", "b"]), chain(&["a", "b"]));
    second.kernels.reverse();
    second.tasks.iter_mut().for_each(|task| task.kernel = 1 - task.kernel);
    second.rows.iter_mut().for_each(|row| (row.start, row.end) = (row.start + Time(5), row.end + Time(5)));
    let found = bars(&svg(&[&first, &second], &View::default()), "#3F7FD0");
    assert!(found.len() == 2 && found[0] == found[1], "{found:?}");
}

#[test]
fn a_window_zooms_and_clips() {
    let trace = chain(&["a", "b", "c"]);
    let view = View { window: Some(us(6, 14)), ..View::default() };
    let half = COLUMNS.len() as i32 / 2;
    assert_eq!(bars(&svg(&[&trace], &view), "#3F7FD0"), [(COLUMNS.start, half - 1)]);
    let late = View { window: Some(us(40, 50)), ..View::default() };
    let refusal = draw(&[Panel { title: "", trace: &trace }], &late).err().unwrap();
    assert!(refusal.to_string().contains("the run ends at 30.00 us"));
}

#[test]
fn a_dense_run_stays_small_and_shows_every_kernel() {
    let picture = svg(&[&crowd(1, 72, 65_000)], &View::default());
    assert!(picture.len() < 2 << 20, "{} bytes", picture.len());
    assert!(["#3F7FD0", "#F2932E", "#3FA66A"].iter().all(|colour| picture.matches(colour).count() > 72));
}

#[test]
fn ranks_fold_until_they_fit_unless_some_are_chosen() {
    let trace = crowd(1024, 2, 4);
    assert!(has(&texts(&trace, &View::default()), "ranks 0-7"));
    let found = texts(&trace, &View { ranks: "5".parse().ok(), ..View::default() });
    assert!(has(&found, "rank 5") && has(&found, "AIC 1") && !has(&found, "rank 0"));
}

#[test]
fn a_core_opens_into_its_pipes_when_there_is_room_or_on_request() {
    let mut trace = crowd(1, 72, 72);
    trace.labels.push("full[0]".to_owned());
    for core in 0..3 {
        let Interval { start, end } = us(1, 5);
        trace.tracks.push(Track::pipe(0, core, format!("pipe of {core}")));
        trace.spans.push(Span { track: core, label: 0, kind: SpanKind::Wait, task: None, start, end });
    }
    let opened = |trace: &Trace, open: &str| {
        let found = texts(trace, &View { open: open.parse().ok(), ..View::default() });
        (0..3).filter(|core| has(&found, &format!("pipe of {core}"))).collect::<Vec<_>>()
    };
    assert_eq!(
        [opened(&trace, ""), opened(&trace, "1-2"), opened(&trace, "none")],
        [vec![0], vec![1, 2], vec![]]
    );
    trace.rows.truncate(3);
    assert_eq!(opened(&trace, ""), [0, 1, 2]);
    assert!(has(&texts(&trace, &View::default()), "wait full[0]"));
}

#[test]
fn a_transfer_is_an_arrow_and_rings_show_their_peaks() {
    let mut trace = crowd(2, 1, 1);
    trace.labels.push("put".to_owned());
    let Interval { start, end } = us(2, 6);
    trace.transfers.push(Transfer { label: 0, task: None, from_rank: 0, to_rank: 1, bytes: 8, start, end });
    assert_eq!(svg(&[&trace], &View::default()).matches("<polyline").count(), 1);
    trace.simpler.ring_limits.push(RingLevel { tasks: 16, ..RingLevel::default() });
    for tasks in [7, 2] {
        trace.simpler.ring_samples.push(RingSample {
            at: start,
            rank: 1,
            ring: 0,
            level: RingLevel { tasks, heap: 0, deps: 0 },
        });
    }
    assert!(has(&texts(&trace, &View::default()), "ring 0: peak 7 of 16"));
}

#[test]
fn a_failed_or_empty_run_says_so() {
    let mut trace = chain(&["a", "b", "c"]);
    trace.rows.truncate(1);
    assert!(has(&texts(&trace, &View::default()), "2 never ran"));
    assert!(has(&texts(&Trace::default(), &View::default()), "nothing ran"));
}

#[test]
fn names_stay_text() {
    let picture = svg(&[&chain(&[HOSTILE, "a\u{1}\nb"])], &View::default());
    assert!(picture.contains("&lt;/script&gt;&lt;b&gt;&amp;&quot;=1+1") && picture.contains("a\\u{1}\\nb"));
    assert!(!picture.contains("<b>") && !picture.contains('\u{1}'));
}

#[test]
fn a_png_has_the_bars_where_the_times_put_them() {
    let trace = chain(&["a"]);
    let mut bytes = Vec::new();
    draw(&[Panel { title: "", trace: &trace }], &View::default()).unwrap().png(&mut bytes).unwrap();
    let mut reader = png::Decoder::new(&bytes[..]).read_info().unwrap();
    let mut dots = vec![0; reader.output_buffer_size()];
    let frame = reader.next_frame(&mut dots).unwrap();
    let blue = |row: &[u8]| row.chunks(3).filter(|dot| *dot == [0x3f, 0x7f, 0xd0]).count();
    let longest = dots.chunks(frame.line_size).map(blue).max().unwrap();
    assert!(longest.abs_diff(2 * COLUMNS.len() * 8 / 10) <= 3, "{longest}");
}
