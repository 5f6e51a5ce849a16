//! The manual's reference page, written from the catalog.

use super::{GRID_NOTATION, NOTATION, STATUSES, families, fields, hanging};
use crate::Explanation;

/// Formulas have characters that Markdown would take for emphasis or for tags.
fn escaped(text: &str) -> String {
    text.replace('*', "\\*").replace('<', "\\<").replace("‖_", "‖\\_").replace(")_", ")\\_")
}

pub fn page(entries: &[Explanation]) -> String {
    let mut page = String::from(
        "# Reference: every measure and bound\n\n\
         <!-- Written by `gengap explain --markdown > docs/reference.md`. Edit the catalog. -->\n\n\
         | status | meaning |\n| --- | --- |\n",
    );
    page.extend(STATUSES.map(|(status, meaning)| format!("| `{status}` | {meaning} |\n")));
    page += &format!("\n{}", hanging("", &format!("For networks: {NOTATION} {GRID_NOTATION}")));
    for (name, family) in families(entries) {
        page += &format!("\n## {name}\n");
        for entry in family {
            let about = &entry.about;
            page += &format!("\n### `{}`\n\n{}.\n\n", about.id, escaped(about.summary));
            page += &format!("- **Status:** {}\n", about.status);
            page.extend(
                fields(entry).map(|(label, text)| format!("- **{label}:** {}\n", escaped(&text))),
            );
        }
    }
    page
}
