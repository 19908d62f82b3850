//! The README's commands run, and print what it shows.

use itertools::Itertools;

use crate::harness::{tailgate, with_input};

const RUN: &str = "cargo run -- ";

#[test]
fn its_commands_print_what_it_shows() {
    let readme = std::fs::read_to_string("README.md").unwrap();
    let commands = readme.match_indices(RUN).collect_vec();
    assert!(commands.len() >= 2);
    for (at, _) in commands {
        let rest = &readme[at + RUN.len()..];
        let command = rest.split(['#', '\n']).next().unwrap();
        let shown = rest.split("```text\n").nth(1).and_then(|block| block.split("```").next()).unwrap();
        let printed = tailgate(command, &[]).ok();
        // The page wraps long lines.
        let words = |text: &str| text.split_whitespace().join(" ");
        assert!(words(&printed).contains(&words(shown)), "{command} prints:\n{printed}");
    }
}

#[test]
fn its_fleet_has_the_figures_of_the_benchmarks() {
    let [readme, benchmarks] =
        ["README.md", "docs/benchmarks.md"].map(|page| std::fs::read_to_string(page).unwrap());
    let rows = readme.lines().skip_while(|line| !line.contains("| GPUs used |")).skip(2);
    let figures = rows.map_while(|row| Some(row.split_once(" | ")?.1)).collect_vec();
    assert_eq!(figures.len(), 3);
    tailgate_sandbox::assert_says(benchmarks, &figures);
}

#[test]
fn its_budget_can_be_read() {
    let readme = std::fs::read_to_string("README.md").unwrap();
    let budget = readme.split("```yaml\n").nth(1).and_then(|block| block.split("```").next()).unwrap();
    with_input(&["check", "-f", "examples/agents-and-batch", "-f", "-"], budget).ok();
}
