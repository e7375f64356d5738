//! Links, hidden communication and late ranks, for the summary and for JSON.

use std::cmp::Reverse;

use serde_json::{Value, json};

use crate::engine::Time;
use crate::engine::units::{counted, size};
use crate::trace::Traffic;

/// How many links and ranks the summary names. The JSON has them all.
const NAMED: usize = 3;

/// The summary's lines, each as its label and its text.
pub(super) fn lines(traffic: &Traffic) -> Vec<(&'static str, String)> {
    let mut lines = Vec::new();
    let Traffic { links, communicating, hidden, held_up, .. } = traffic;
    let mut busiest: Vec<_> = links.iter().map(|link| (traffic.utilisation(link), link)).collect();
    busiest.sort_by(|a, b| b.0.total_cmp(&a.0));
    let named = busiest
        .iter()
        .take(NAMED)
        .map(|(share, link)| format!("{}: {}, {:.1}%", link.name, size(link.bytes), 100.0 * share));
    if !links.is_empty() {
        let lead = if links.len() > NAMED {
            format!("busiest of {}: ", counted(links.len() as u64, "link"))
        } else {
            String::new()
        };
        lines.push(("links", lead + &named.collect::<Vec<_>>().join("; ")));
    }
    if *communicating > Time::ZERO {
        let share = 100.0 * hidden.share_of(*communicating);
        lines.push((
            "transfers",
            format!("{communicating} over all ranks, {share:.0}% of it hidden behind compute"),
        ));
    }
    let mut late: Vec<_> = held_up.iter().enumerate().filter(|(_, time)| **time > Time::ZERO).collect();
    late.sort_by_key(|&(_, time)| Reverse(time));
    if !late.is_empty() {
        let named = late.iter().take(NAMED).map(|(rank, time)| format!("rank {rank} ({time})"));
        lines.push(("waited for", named.collect::<Vec<_>>().join(", ")));
    }
    lines
}

pub(super) fn json(traffic: &Traffic) -> Value {
    let links = traffic.links.iter().map(|link| {
        json!({
            "name": link.name,
            "bytes": link.bytes,
            "bytes_per_second": link.bytes_per_second,
            "utilisation": traffic.utilisation(link),
        })
    });
    json!({
        "links": links.collect::<Value>(),
        "span_ns": traffic.span.ns(),
        "communicating_ns": traffic.communicating.ns(),
        "hidden_ns": traffic.hidden.ns(),
        "hidden_share": traffic.hidden.share_of(traffic.communicating),
        "waited_for_ns": traffic.held_up.iter().map(|time| time.ns()).collect::<Value>(),
    })
}
