//! Renders a diff as one page of HTML and SVG. Its content security policy forbids scripts and external resources.

use std::fmt::{self, Display, Write};

use super::describe::truncated;
use super::drawing::{Card, Drawing, Status};
use super::layout::{Item, lay_out};
use super::{Change, Diff, Region};

const STYLE: &str = include_str!("page.css");
/// Longer tables and lists are truncated.
const MAX_ROWS: usize = 1000;
/// How many regions are expanded when the page opens.
const EXPANDED_REGIONS: usize = 8;
const MAX_CARD_LINES: usize = 4;
const MAX_LINE_CHARACTERS: usize = 30;
const LINE_HEIGHT: f32 = 14.;

/// Escapes text for an HTML element or attribute. Unprintable characters are shown as escape sequences.
struct Escaped<'a>(&'a str);

impl Display for Escaped<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.chars().try_for_each(|character| match character {
            '<' | '>' | '&' | '"' | '\'' | '\\' => write!(f, "&#{};", u32::from(character)),
            _ => character.escape_debug().fmt(f),
        })
    }
}

/// `1,234,567`
fn with_thousands_separators(number: u64) -> String {
    if number < 1000 {
        number.to_string()
    } else {
        format!("{},{:03}", with_thousands_separators(number / 1000), number % 1000)
    }
}

pub(super) fn page(diff: &Diff, names: [&str; 2]) -> String {
    let mut out = String::new();
    write_page(&mut out, diff, names).expect("writing to a String cannot fail");
    out
}

fn write_page(out: &mut String, diff: &Diff, names: [&str; 2]) -> fmt::Result {
    let [before, after] = names.map(Escaped);
    let nodes = diff.nodes;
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
    for (index, each) in diff.regions.iter().enumerate().take(MAX_ROWS) {
        region(out, each, index < EXPANDED_REGIONS)?;
    }
    truncation_note(out, diff.regions.len())?;
    out.write_str("</div></main></html>\n")
}

fn truncation_note(out: &mut String, count: usize) -> fmt::Result {
    if count > MAX_ROWS { writeln!(out, "<p>And {} more.</p>", count - MAX_ROWS) } else { Ok(()) }
}

fn counts(out: &mut String, diff: &Diff) -> fmt::Result {
    out.push_str(r#"<table class="counts"><tr><th><th>Before<th>After"#);
    let before = &diff.before;
    let after = &diff.after;
    let totals = [
        ("Nodes".to_owned(), [before.nodes as u64, after.nodes as u64]),
        ("Weights, kB".to_owned(), [before.weight_bytes, after.weight_bytes].map(|bytes| bytes.div_ceil(1000))),
    ];
    let operators = before.beside(after).into_iter().map(|(op, counts)| (op.to_string(), counts.map(|it| it as u64)));
    for (name, [old, new]) in totals.into_iter().chain(operators).take(MAX_ROWS) {
        let class = if old == new { "quiet" } else { "" };
        let name = truncated(&name, MAX_LINE_CHARACTERS);
        writeln!(
            out,
            r#"<tr class="{class}"><td>{}<td>{}<td>{}"#,
            Escaped(&name),
            with_thousands_separators(old),
            with_thousands_separators(new)
        )?;
    }
    out.write_str("</table>")
}

fn table(out: &mut String, changes: &[Change]) -> fmt::Result {
    let has_numbers = changes.iter().any(|change| change.largest_difference.is_some());
    write!(out, "<table><tr><th><th>Before<th>After{}", if has_numbers { "<th>Largest difference" } else { "" })?;
    for change in changes.iter().take(MAX_ROWS) {
        out.push_str("<tr>");
        for cell in [Some(&change.what), change.before.as_ref(), change.after.as_ref()] {
            write!(out, "<td>{}", Escaped(&cell.map_or("—".into(), |text| truncated(text, 300))))?;
        }
        if has_numbers {
            writeln!(out, "<td>{}", change.largest_difference.map_or(String::new(), |it| format!("{it:.2e}")))?;
        }
    }
    out.push_str("</table>");
    truncation_note(out, changes.len())
}

fn region(out: &mut String, region: &Region, open: bool) -> fmt::Result {
    let open = if open { "open" } else { "" };
    let times = region.places.len();
    write!(out, r#"<details class="region" {open}><summary><b>{times}×</b> {}</summary>"#, Escaped(&region.title()))?;
    if let Some(drawings) = &region.drawings {
        out.push_str(r#"<div class="sides">"#);
        for (drawing, (caption, unmatched_class)) in drawings.iter().zip([("Before", "removed"), ("After", "added")]) {
            let more = Some(drawing.omitted).filter(|&count| count > 0);
            let more = more.map_or(String::new(), |count| format!(", without the last {count} nodes"));
            write!(out, "<figure><figcaption>{caption}{more}</figcaption>")?;
            svg(out, drawing, unmatched_class)?;
            out.push_str("</figure>");
        }
        out.push_str("</div>");
    }
    if !region.details.is_empty() {
        table(out, &region.details)?;
    }
    let others = if times > 1 { format!(", and {} more", times - 1) } else { String::new() };
    write!(out, r#"<details class="places"><summary>At {}{others}</summary><ol>"#, Escaped(&region.places[0]))?;
    region.places.iter().take(MAX_ROWS).try_for_each(|occurrence| write!(out, "<li>{}", Escaped(occurrence)))?;
    out.push_str("</ol>");
    truncation_note(out, times)?;
    out.write_str("</details></details>\n")
}

/// The lines of a card: its title, details and type. An unchanged neighbour shows its details only in the tooltip.
fn shown_lines(card: &Card) -> Vec<String> {
    let details = card.lines.iter().take(if card.status == Status::Same { 0 } else { MAX_CARD_LINES }).cloned();
    let ty = (card.ty.len() > 1).then(|| format!("→ {}", card.ty));
    let lines = [card.title.clone()].into_iter().chain(details).chain(ty);
    lines.map(|line| truncated(&line, MAX_LINE_CHARACTERS)).collect()
}

fn svg(out: &mut String, drawing: &Drawing, unmatched_class: &str) -> fmt::Result {
    let texts = Vec::from_iter(drawing.cards.iter().map(shown_lines));
    let items = Vec::from_iter(drawing.cards.iter().zip(&texts).map(|(card, lines)| {
        // A monospace character is about 0.6 times as wide as the font size.
        let width = |(index, line): (usize, &String)| line.chars().count() as f32 * if index == 0 { 7.3 } else { 6.1 };
        let width = lines.iter().enumerate().map(width).fold(40., f32::max) + 16.;
        Item { width, height: LINE_HEIGHT * lines.len() as f32 + 10., sources: &card.sources }
    }));
    let layout = lay_out(&items);
    let width = layout.width;
    let height = layout.height;
    // The drawing shrinks to fit its pane, down to 70%, and scrolls beyond that.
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
        let class = match card.status {
            Status::Same => "same",
            Status::Changed => "changed",
            Status::Unmatched => unmatched_class,
        };
        write!(out, r#"<g class="{class}" transform="translate({x:.0} {y:.0})"><title>"#)?;
        [&card.title, &card.name]
            .into_iter()
            .chain(&card.lines)
            .chain([&card.ty])
            .try_for_each(|it| writeln!(out, "{}", Escaped(it)))?;
        write!(out, r#"</title><rect width="{:.0}" height="{:.0}" rx="5"/>"#, item.width, item.height)?;
        for (number, line) in (1..).zip(lines) {
            write!(out, r#"<text x="8" y="{}">{}</text>"#, LINE_HEIGHT * number as f32 + 2., Escaped(line))?;
        }
        out.push_str("</g>\n");
    }
    out.write_str("</svg></div>")
}
