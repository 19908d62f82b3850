//! `tailgate pause` and `tailgate resume`.

use tailgate_webhook::switch::{self, Released};

use crate::{
    args::{ClusterArgs, block_on},
    output::{self, Outcome},
};

pub fn pause(cluster: &ClusterArgs) -> anyhow::Result<Outcome> {
    let Released { markers, gates, unmarked } =
        block_on(async { Ok(switch::pause(&cluster.connect().await?).await?) })?;
    unmarked.inspect(|why| {
        output::aside(format_args!("warning: the budgets' statuses may still look live: {why}"))
    });
    // A running server removes them too, and may be first.
    let removed = match markers + gates {
        0 => "No marker or gate is left.".into(),
        _ => format!("Markers removed: {markers}. Gates lifted: {gates}. None is left."),
    };
    output::line(format_args!(
        "Paused: no webhook is called, and no budget is enforced. {removed}\n\
         `tailgate resume` turns the guard back on."
    ))?;
    Ok(Outcome::Fine)
}

pub fn resume(cluster: &ClusterArgs) -> anyhow::Result<Outcome> {
    output::line(match block_on(async { Ok(switch::resume(&cluster.connect().await?).await?) })? {
        true => {
            "Resumed: GPU pods need the server's answer again, and `tailgate doctor` tells whether it gives one.\n\
             It marks the pods that got in over a budget meanwhile; `kubectl get degradationbudgets -A` shows where."
        }
        false => "Tailgate was not paused.",
    })?;
    Ok(Outcome::Fine)
}
