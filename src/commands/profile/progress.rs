//! Progress on stderr: a line for each finished run, and on a terminal a bar for the current one.

use std::{collections::HashSet, time::Duration};

use indicatif::{ProgressBar, ProgressStyle};
use tailgate_profiler::experiment::Event;

use crate::output;

pub fn show() -> impl FnMut(Event) {
    let style = ProgressStyle::with_template("{spinner} {bar:24} {wide_msg}");
    let bar = ProgressBar::new(1).with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()));
    bar.enable_steady_tick(Duration::from_millis(100));
    let mut warned = HashSet::new();
    move |event| {
        let say = |line: String| bar.suspend(|| output::aside(line));
        match event {
            Event::Loading(class) => {
                bar.set_position(0);
                bar.set_message(format!("loading {class}"));
            }
            Event::Began { title, length, left } => {
                bar.set_length(length.as_millis() as u64);
                bar.set_message(format!("{title}, with {left} more to come"));
            }
            Event::Elapsed(elapsed) => bar.set_position(elapsed.as_millis() as u64),
            Event::Saved { title, seconds, warnings } => {
                say(format!("{seconds:5.1} s  {title}"));
                for warning in warnings.into_iter().filter(|warning| warned.insert(warning.clone())) {
                    say(format!("warning: {warning}"));
                }
            }
            Event::Repeats { title, cause } => {
                say(format!("         {title}: {cause}, so it is measured again"))
            }
            Event::Unchecked(why) => say(format!("warning: a check of the profile is left out: {why}")),
            Event::FellBehind(title) => {
                say(format!("         {title}: it falls behind, so this is its limit"))
            }
        }
    }
}
