//! One HTML page that needs no other file and runs no script. Its size does not grow with the events.

mod heat_map;
mod timeline;

use std::io::{self, Write};

use crate::model::Trace;
use crate::text::Escaped;

const HEAD: &str = r#"<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">"#;

impl Trace {
    /// Writes a web page with a timeline, a heat map of the traffic, and the tables of the summary.
    ///
    /// # Errors
    /// If `out` cannot be written.
    pub fn write_report(&self, title: &str, mut out: impl Write) -> io::Result<()> {
        let (summary, title) = (self.summary(), Escaped(title));
        writeln!(out, "{HEAD}\n<title>{title}</title>\n<style>\n{}</style>", include_str!("style.css"))?;
        writeln!(out, "<h1>{title}</h1>\n<p>{}</p>", summary.headline())?;
        for warning in self.warnings() {
            writeln!(out, r#"<p class="warning">{}</p>"#, Escaped(warning))?;
        }
        writeln!(out, "<h2>Timeline</h2>")?;
        timeline::write(self, &summary, &mut out)?;
        writeln!(out, r#"<div class="sections"><section><h2>Traffic</h2>"#)?;
        heat_map::write(&summary.traffic, self.placement(), &mut out)?;
        // The small tables come first, to fit beside the heat map.
        for (title, table) in summary.tables().rev() {
            writeln!(out, "</section><section><h2>{title}</h2>\n{}", table.html())?;
        }
        writeln!(out, "</section></div></html>")
    }
}
