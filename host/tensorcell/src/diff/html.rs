//! The page. It is plain HTML and SVG, and its policy forbids scripts and loading anything.

use std::fmt::{self, Display, Write};

use super::drawing::{Card, Drawing, Fate};
use super::layout::{Item, lay_out};
use super::words::shortened;
use super::{Change, Diff, Region};

const STYLE: &str = include_str!("page.css");
/// Longer tables and lists are cut.
const MOST_ROWS: usize = 1000;
/// How many regions start unfolded.
const OPEN: usize = 8;
/// In a card.
const MOST_LINES: usize = 4;
const MOST_CHARACTERS: usize = 30;
const LINE_HEIGHT: f32 = 14.;

/// Text that stays text, in an element or in an attribute. What would not show is spelled out.
struct Text<'a>(&'a str);

impl Display for Text<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.chars().try_for_each(|character| match character {
            '<' | '>' | '&' | '"' | '\'' | '\\' => write!(f, "&#{};", u32::from(character)),
            _ => character.escape_debug().fmt(f),
        })
    }
}

/// `1,234,567`
fn grouped(number: u64) -> String {
    if number < 1000 { number.to_string() } else { format!("{},{:03}", grouped(number / 1000), number % 1000) }
}

pub(super) fn page(diff: &Diff, names: [&str; 2]) -> String {
    let mut out = String::new();
    write_page(&mut out, diff, names).expect("a string takes any text");
    out
}

fn write_page(out: &mut String, diff: &Diff, names: [&str; 2]) -> fmt::Result {
    let ([before, after], nodes) = (names.map(Text), diff.nodes);
    write!(
        out,
        r#"<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>{before} → {after}</title><style>{STYLE}</style>
<h1>{before} → {after}</h1>
<p class="legend"><span class="removed">{} removed</span> <span class="added">{} added</span>
<span class="changed">{} changed</span> <span class="same">{} nodes the same</span></p>
"#,
        nodes.removed, nodes.added, nodes.changed, nodes.same
    )?;
    if diff.is_empty() {
        out.push_str("<p>The models are the same.</p>\n");
    }
    out.push_str("<main><aside>");
    counts(out, diff)?;
    out.push_str("</aside><div>");
    for (title, changes, open) in
        [("Interface", &diff.interface, "open"), ("Metadata", &diff.metadata, "open"), ("Weights", &diff.weights, "")]
    {
        if !changes.is_empty() {
            write!(out, "<details {open}><summary><b>{}</b> {title}</summary>", changes.len())?;
            table(out, changes)?;
            out.push_str("</details>\n");
        }
    }
    for (index, each) in diff.regions.iter().enumerate().take(MOST_ROWS) {
        region(out, each, index < OPEN)?;
    }
    rest(out, diff.regions.len())?;
    out.write_str("</div></main></html>\n")
}

fn rest(out: &mut String, count: usize) -> fmt::Result {
    if count > MOST_ROWS { writeln!(out, "<p>And {} more.</p>", count - MOST_ROWS) } else { Ok(()) }
}

fn counts(out: &mut String, diff: &Diff) -> fmt::Result {
    out.push_str(r#"<table class="counts"><tr><th><th>Before<th>After"#);
    let (before, after) = (&diff.before, &diff.after);
    let totals = [
        ("Nodes".to_owned(), [before.nodes as u64, after.nodes as u64]),
        ("Weights, kB".to_owned(), [before.weight_bytes, after.weight_bytes].map(|bytes| bytes.div_ceil(1000))),
    ];
    let operators = before.beside(after).into_iter().map(|(op, counts)| (op.to_string(), counts.map(|it| it as u64)));
    for (name, [old, new]) in totals.into_iter().chain(operators).take(MOST_ROWS) {
        let (class, name) = (if old == new { "quiet" } else { "" }, shortened(&name, MOST_CHARACTERS));
        writeln!(out, r#"<tr class="{class}"><td>{}<td>{}<td>{}"#, Text(&name), grouped(old), grouped(new))?;
    }
    out.write_str("</table>")
}

fn table(out: &mut String, changes: &[Change]) -> fmt::Result {
    let has_numbers = changes.iter().any(|change| change.largest_difference.is_some());
    write!(out, "<table><tr><th><th>Before<th>After{}", if has_numbers { "<th>Largest difference" } else { "" })?;
    for change in changes.iter().take(MOST_ROWS) {
        out.push_str("<tr>");
        for cell in [Some(&change.what), change.before.as_ref(), change.after.as_ref()] {
            write!(out, "<td>{}", Text(&cell.map_or("—".into(), |text| shortened(text, 300))))?;
        }
        if has_numbers {
            writeln!(out, "<td>{}", change.largest_difference.map_or(String::new(), |it| format!("{it:.2e}")))?;
        }
    }
    out.push_str("</table>");
    rest(out, changes.len())
}

fn region(out: &mut String, region: &Region, open: bool) -> fmt::Result {
    let (open, times) = (if open { "open" } else { "" }, region.places.len());
    write!(out, r#"<details class="region" {open}><summary><b>{times}×</b> {}</summary>"#, Text(&region.title()))?;
    if let Some(drawings) = &region.drawings {
        out.push_str(r#"<div class="sides">"#);
        for (drawing, (caption, lone)) in drawings.iter().zip([("Before", "removed"), ("After", "added")]) {
            let more = Some(drawing.left_out).filter(|&count| count > 0);
            let more = more.map_or(String::new(), |count| format!(", without the last {count} nodes"));
            write!(out, "<figure><figcaption>{caption}{more}</figcaption>")?;
            svg(out, drawing, lone)?;
            out.push_str("</figure>");
        }
        out.push_str("</div>");
    }
    if !region.details.is_empty() {
        table(out, &region.details)?;
    }
    let others = if times > 1 { format!(", and {} more", times - 1) } else { String::new() };
    write!(out, r#"<details class="places"><summary>At {}{others}</summary><ol>"#, Text(&region.places[0]))?;
    region.places.iter().take(MOST_ROWS).try_for_each(|place| write!(out, "<li>{}", Text(place)))?;
    out.push_str("</ol>");
    rest(out, times)?;
    out.write_str("</details></details>\n")
}

/// The title, then what fits. Nodes around the region keep their details for the tooltip.
fn shown_lines(card: &Card) -> Vec<String> {
    let details = card.lines.iter().take(if card.fate == Fate::Same { 0 } else { MOST_LINES }).cloned();
    let ty = (card.ty.len() > 1).then(|| format!("→ {}", card.ty));
    let lines = [card.title.clone()].into_iter().chain(details).chain(ty);
    lines.map(|line| shortened(&line, MOST_CHARACTERS)).collect()
}

fn svg(out: &mut String, drawing: &Drawing, lone: &str) -> fmt::Result {
    let texts = Vec::from_iter(drawing.cards.iter().map(shown_lines));
    let items = Vec::from_iter(drawing.cards.iter().zip(&texts).map(|(card, lines)| {
        // Letters of a monospaced font are 0.6 of its size wide.
        let width = |(index, line): (usize, &String)| line.chars().count() as f32 * if index == 0 { 7.3 } else { 6.1 };
        let width = lines.iter().enumerate().map(width).fold(40., f32::max) + 16.;
        Item { width, height: LINE_HEIGHT * lines.len() as f32 + 10., sources: &card.sources }
    }));
    let layout = lay_out(&items);
    let (width, height) = (layout.width, layout.height);
    // It shrinks to fit while it stays legible, and scrolls from there on.
    let size = format!("max-width:{width:.0}px;min-width:{:.0}px", 0.7 * width);
    write!(out, r#"<div class="pane"><svg viewBox="0 0 {width:.0} {height:.0}" style="{size}" role="img">"#)?;
    for points in &layout.edges {
        write!(out, r#"<path d="M{:.0} {:.0}"#, points[0][0], points[0][1])?;
        for &[[x, y], [next_x, next_y]] in points[1..].as_chunks().0 {
            write!(out, "V{y:.0}C{x:.0} {0:.0} {next_x:.0} {0:.0} {next_x:.0} {next_y:.0}", (y + next_y) / 2.)?;
        }
        out.push_str(r#"m-3 -5l3 5l3 -5"/>"#);
    }
    for (((card, lines), item), [x, y]) in drawing.cards.iter().zip(&texts).zip(&items).zip(layout.corners) {
        let class = match card.fate {
            Fate::Same => "same",
            Fate::Changed => "changed",
            Fate::Lone => lone,
        };
        write!(out, r#"<g class="{class}" transform="translate({x:.0} {y:.0})"><title>"#)?;
        [&card.title, &card.name]
            .into_iter()
            .chain(&card.lines)
            .chain([&card.ty])
            .try_for_each(|it| writeln!(out, "{}", Text(it)))?;
        write!(out, r#"</title><rect width="{:.0}" height="{:.0}" rx="5"/>"#, item.width, item.height)?;
        for (number, line) in (1..).zip(lines) {
            write!(out, r#"<text x="8" y="{}">{}</text>"#, LINE_HEIGHT * number as f32 + 2., Text(line))?;
        }
        out.push_str("</g>\n");
    }
    out.write_str("</svg></div>")
}
