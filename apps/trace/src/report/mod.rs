//! One HTML page that needs no other file and no network. Its size is bounded, however many events there are.

mod data;
mod heat_map;
mod pieces;

use std::io::{self, Write};

use crate::activity::Activity;
use crate::model::Trace;
use crate::summary::Summary;
use crate::text::Escaped;
use data::Data;

const HEAD: &str = r#"<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'">"#;
const SCRIPT: &str = concat!(include_str!("model.js"), include_str!("draw.js"), include_str!("controls.js"));

impl Trace {
    /// Writes a web page with the verdict, a timeline to explore, a heat map of the traffic, and the summary's tables.
    ///
    /// # Errors
    /// If `out` cannot be written.
    pub fn write_report(&self, title: &str, mut out: impl Write) -> io::Result<()> {
        let activity = Activity::of(self);
        let (summary, title) = (Summary::of(&activity), Escaped(title));
        writeln!(out, "{HEAD}\n<title>{title}</title>\n<style>\n{}</style>", include_str!("style.css"))?;
        writeln!(out, "<h1>{title}</h1>\n<p>{}</p>", summary.headline())?;
        for warning in self.warnings() {
            writeln!(out, r#"<p class="warning">{}</p>"#, Escaped(warning))?;
        }
        writeln!(out, r#"<h2>Verdict</h2><div id="verdict"><div>"#)?;
        for sentence in summary.sentences() {
            writeln!(out, "<p>{}</p>", Escaped(&sentence))?;
        }
        writeln!(out, "</div>{}</div>\n{}", summary.verdict_table().html(), include_str!("timeline.html"))?;

        // Within a script element only `<` can end the text, and in JSON it occurs only within strings.
        let data = serde_json::to_string(&Data::new(&activity, &summary))?.replace('<', r"\u003c");
        writeln!(out, "<script id=\"data\" type=\"application/json\">{data}</script>")?;
        writeln!(out, "<script>\n\"use strict\";\n{SCRIPT}</script>")?;

        writeln!(out, r#"<div class="sections">"#)?;
        for (title, table) in summary.tables() {
            writeln!(out, "<section><h2>{title}</h2>\n{}</section>", table.html())?;
        }
        writeln!(out, "<section><h2>Traffic</h2>")?;
        heat_map::write(&summary.traffic, self.placement(), &mut out)?;
        writeln!(out, "</section></div></html>")
    }
}
