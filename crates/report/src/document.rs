//! The frame of a page and the blocks that fill it.

use gengap_core::record::Status;

use crate::chart::Plot;
use crate::html::{Html, ToHtml};

/// A titled part of a page. One with no body is left out.
pub struct Section {
    title: &'static str,
    body: Html,
}

pub fn section(title: &'static str, blocks: impl IntoIterator<Item = Html>) -> Section {
    Section { title, body: blocks.into_iter().collect() }
}

/// One file that needs nothing else. Its policy forbids the browser to fetch anything.
pub fn document(title: &str, opening: Html, sections: &[Section], scripts: Html) -> String {
    let shown = || sections.iter().filter(|section| !section.body.is_empty());
    let anchor = |section: &Section| section.title.to_lowercase().replace(' ', "-");
    let link =
        |section: &Section| html!(r##"<a href="#{}">{}</a>"##, anchor(section), section.title);
    let part = |section: &Section| {
        let Section { title, body } = section;
        html!("<section id=\"{}\"><h2>{}</h2>\n{}</section>\n", anchor(section), title, body)
    };
    html!(
        r#"<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="generator" content="gengap">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'">
<title>{0} · gengap</title>
<style>{1}</style>
</head>
<body>
<header><p class="brand">gengap report</p><h1>{0}</h1></header>
<main>
{2}
<nav aria-label="Sections">{3}</nav>
{4}</main>
<footer>Written by gengap {5}. <code>gengap explain ID</code> gives a measure’s formula and source.</footer>
{6}<script>{7}</script>
</body>
</html>
"#,
        title,
        Html::trusted(include_str!("assets/page.css")),
        opening,
        shown().map(link).collect::<Html>(),
        shown().map(part).collect::<Html>(),
        env!("CARGO_PKG_VERSION"),
        scripts,
        Html::trusted(include_str!("assets/save.js")),
    )
    .to_string()
}

/// Whether a file that starts with `head` is a page that gengap wrote.
pub fn is_page(head: &str) -> bool {
    head.contains(r#"<meta name="generator" content="gengap">"#)
}

/// What every chart starts with.
pub const FIGURE_START: &str = r#"<svg xmlns="http://www.w3.org/2000/svg" viewBox"#;

/// Each chart of a page, as a file's name and its content. Users' text is escaped in a page, so it
/// cannot pass for a chart's start or end.
pub fn figures(page: &str) -> Vec<(String, &str)> {
    let body = page.split("<script").next().unwrap_or(page);
    let figure = |(number, (start, _)): (usize, (usize, &str))| {
        let svg = &body[start..start + body[start..].find("</svg>")? + "</svg>".len()];
        let title = svg.split_once("aria-label=\"")?.1.split('"').next()?.to_lowercase();
        let words = title.split(|c: char| !c.is_ascii_alphanumeric()).filter(|it| !it.is_empty());
        Some((format!("{:02}-{}.svg", number + 1, Vec::from_iter(words.take(10)).join("-")), svg))
    };
    body.match_indices(FIGURE_START).enumerate().filter_map(figure).collect()
}

/// The page's main finding, in a box whose colour says whether it is good news.
pub fn finding(good: bool, headline: &str, explanation: &str) -> Html {
    let class = if good { "finding good" } else { "finding" };
    html!(r#"<div class="{}"><strong>{}</strong> {}</div>"#, class, headline, prose(explanation))
}

/// Text in which backticks stand around code.
pub fn prose(text: &str) -> Html {
    let part = |(index, part): (usize, &str)| match index % 2 {
        0 => html!("{}", part),
        _ => html!("<code>{}</code>", part),
    };
    text.split('`').enumerate().map(part).collect()
}

pub fn badge(status: Status) -> Html {
    html!(r#"<span class="status {0}">{0}</span>"#, status.to_string())
}

/// A row of large numbers, as (label, value).
pub fn tiles(tiles: &[(String, String)]) -> Html {
    let tile = |(label, value): &(String, String)| {
        html!("<div><dt>{}</dt><dd>{}</dd></div>", label, value)
    };
    wrapped(tiles.iter().map(tile).collect(), |all| html!(r#"<dl class="tiles">{}</dl>"#, all))
}

pub fn warnings(warnings: &[String]) -> Html {
    wrapped(items(warnings), |items| html!(r#"<ul class="warnings">{}</ul>"#, items))
}

pub fn items(texts: &[String]) -> Html {
    texts.iter().map(|text| html!("<li>{}</li>", text)).collect()
}

/// A chart with its title and how to read it; nothing if it has no point to show.
pub fn figure(title: &str, caption: &str, plot: Plot) -> Html {
    wrapped(plot.svg(title), |svg| {
        html!("<figure><h3>{}</h3>{}<figcaption>{}</figcaption></figure>\n", title, svg, caption)
    })
}

/// Blocks side by side, as many to a row as the screen has room for.
pub fn grid(blocks: impl IntoIterator<Item = Html>) -> Html {
    wrapped(blocks.into_iter().collect(), |all| html!(r#"<div class="grid">{}</div>"#, all))
}

/// A block that opens on a click.
pub fn folded(summary: &str, body: Html) -> Html {
    wrapped(body, |body| html!("<details><summary>{}</summary>{}</details>", summary, body))
}

/// A table's column.
#[derive(Clone, Copy)]
pub enum Column<'a> {
    Name(&'a str),
    Number(&'a str),
    /// A few words.
    Text(&'a str),
    Prose(&'a str),
}

/// A table without the columns that are empty in every row.
pub fn table(columns: &[Column], rows: &[Vec<Html>]) -> Html {
    let used = columns.iter().enumerate().filter(|(i, _)| rows.iter().any(|r| !r[*i].is_empty()));
    let used: Vec<(usize, &str, &str)> = used
        .map(|(i, column)| match *column {
            Column::Name(title) => (i, "name", title),
            Column::Number(title) => (i, "number", title),
            Column::Text(title) => (i, "text", title),
            Column::Prose(title) => (i, "prose", title),
        })
        .collect();
    let head =
        used.iter().map(|(_, class, title)| html!(r#"<th class="{}">{}</th>"#, class, title));
    let line = |row: &Vec<Html>| {
        let cells =
            used.iter().map(|&(i, class, _)| html!(r#"<td class="{}">{}</td>"#, class, row[i]));
        html!("<tr>{}</tr>\n", cells.collect::<Html>())
    };
    wrapped(rows.iter().map(line).collect(), |body| {
        html!(
            r#"<div class="table" tabindex="0"><table><thead><tr>{}</tr></thead><tbody>{}</tbody></table></div>"#,
            head.collect::<Html>(),
            body
        )
    })
}

/// The cells of a table's row.
pub fn cells<const N: usize>(cells: [&dyn ToHtml; N]) -> Vec<Html> {
    cells.iter().map(|cell| cell.to_html()).collect()
}

/// `wrap(content)`, or nothing where there is no content.
pub fn wrapped(content: Html, wrap: impl FnOnce(Html) -> Html) -> Html {
    if content.is_empty() { content } else { wrap(content) }
}
