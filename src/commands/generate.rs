//! Commands that print something made from the code itself.

use clap::CommandFactory;
use clap_complete::Shell;

use crate::output::{self, Outcome};

pub fn crds() -> anyhow::Result<Outcome> {
    output::line("# Generated from the types by `tailgate crds`.")?;
    for crd in tailgate_api::crds() {
        output::line(format_args!("---\n{}", serde_saphyr::to_string(&crd)?.trim_end()))?;
    }
    Ok(Outcome::Fine)
}

pub fn completions(shell: Shell) -> anyhow::Result<Outcome> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut crate::Cli::command(), "tailgate", &mut script);
    output::line(String::from_utf8(script)?)?;
    Ok(Outcome::Fine)
}
