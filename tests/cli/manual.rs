//! The manual's commands exist and print what it shows, and its links lead somewhere.

use std::{fs, path::PathBuf};

use itertools::Itertools;

use crate::harness::{command, tailgate};

fn pages() -> impl Iterator<Item = (PathBuf, String)> {
    let paths = fs::read_dir("docs").unwrap().map(|entry| entry.unwrap().path()).chain(["README.md".into()]);
    let paths = paths.filter(|path| path.extension().is_some_and(|extension| extension == "md"));
    paths.map(|path| (path.clone(), fs::read_to_string(path).unwrap()))
}

fn blocks<'a>(page: &'a str, language: &'a str) -> impl Iterator<Item = &'a str> {
    page.split("```").skip(1).step_by(2).filter_map(move |block| block.strip_prefix(language))
}

#[test]
fn every_command_has_the_flags_that_it_is_shown_with() {
    let mut checked = 0;
    for (path, page) in pages() {
        let page = page.replace("\\\n", " ");
        let lines = blocks(&page, "sh\n").chain(blocks(&page, "console\n")).flat_map(str::lines);
        let commands = lines.flat_map(|line| line.trim_start_matches("$ ").split(" | "));
        for line in commands.filter_map(|command| command.strip_prefix("tailgate ")) {
            let words = shlex::split(line).unwrap().into_iter().take_while(|word| word != "--");
            // The arguments before it are parsed, and nothing runs.
            let ran = command().args(words).arg("--help").output().unwrap();
            assert!(ran.status.success(), "{}: {line}", path.display());
            checked += 1;
        }
    }
    assert!(checked > 10);
}

#[test]
fn commands_that_need_no_cluster_and_no_gpu_print_what_is_shown() {
    let words = |text: &str| text.split_whitespace().join(" ");
    let mut checked = 0;
    for (path, page) in pages() {
        for block in blocks(&page, "console\n$ tailgate ") {
            let (line, shown) = block.split_once('\n').unwrap();
            if line.starts_with("advise") || line.starts_with("predict") {
                let printed = tailgate(line, &[]).ok();
                let is_shown = shown.split("...\n").all(|part| words(&printed).contains(&words(part)));
                assert!(is_shown, "{}: {line} prints:\n{printed}", path.display());
                checked += 1;
            }
        }
    }
    assert!(checked > 3);
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let anchor = |heading: &str| {
        let kept = heading.trim_start_matches('#').trim().replace(' ', "-").to_lowercase();
        kept.replace(|c: char| !c.is_alphanumeric() && c != '-', "")
    };
    for (path, page) in pages() {
        let links = page.split("](").skip(1).filter_map(|rest| rest.split(')').next());
        for link in links.filter(|link| !link.starts_with("https:")) {
            let (file, heading) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { path.clone() } else { path.with_file_name(file) };
            assert!(target.exists(), "{}: {link}", path.display());
            if !heading.is_empty() {
                let text = fs::read_to_string(target).unwrap();
                let mut headings = text.lines().filter(|line| line.starts_with('#')).map(anchor);
                assert!(headings.contains(heading), "{}: {link}", path.display());
            }
        }
    }
}
