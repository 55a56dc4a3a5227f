//! Text in columns.

use crate::Output;

/// Prints `rows` with each column as wide as its longest cell.
pub fn print(out: &mut Output, rows: &[impl AsRef<[String]>]) {
    let cells = |column| rows.iter().filter_map(move |row| row.as_ref().get(column));
    let width = |column: usize| cells(column).map(|cell: &String| cell.chars().count()).max();
    let widths: Vec<_> = (0..).map_while(width).collect();
    for row in rows {
        let cells =
            row.as_ref().iter().zip(&widths).map(|(cell, &width)| format!("{cell:width$}  "));
        writeln!(out, "{}", cells.collect::<String>().trim_end());
    }
}
