//! `tailgate profile KIND/NAME`: finds a GPU, asks, and measures a copy of the workload there.

use std::path::Path;

use anyhow::ensure;
use tailgate_api::settings::Mode;
use tailgate_cluster::Cluster;
use tailgate_profiler::jobs::copy::{
    CopyOptions, Loan, Original, Target, WORKERS_TAKE, WorkloadCopy, server_image,
};

use super::{Args, cluster, gain, progress};
use crate::output;

pub async fn profile(args: &Args, target: Target, folder: &Path) -> anyhow::Result<()> {
    let (flags, client) = (&args.cluster, args.cluster.connection.connect().await?);
    let namespace = flags.namespace.as_deref().unwrap_or(client.default_namespace());
    let original = Original::find(&client, target, namespace).await?;
    let plan = args.plan_for(&original)?;
    let installed_in = Loan::check_possible(&client).await?;
    let cluster = Cluster::live(&client).await?;
    let loan = Loan::find(&cluster, &original, flags.node.as_deref(), args.sharing)?;

    let mut options = CopyOptions::default();
    let image = match &flags.profiler_image {
        // The neighbours that MPS is measured beside need CUDA's libraries.
        None if args.sharing.is_time_slicing() => server_image(&client, &installed_in).await,
        given => given.clone(),
    };
    (options.image, options.writable) = (image.unwrap_or(cluster::IMAGE.into()), flags.writable);
    (options.runtime_class, options.lead) = (flags.runtime_class.clone(), cluster::LEAD);
    options.dcgm_exporter.clone_from(&args.dcgm_exporter);

    let Original { target, class, .. } = &original;
    output::aside(format_args!(
        "A copy of {target} will run in namespace {namespace}, on {loan}, as class {class}."
    ));
    output::aside("It can call whatever the workload can, and has:");
    for line in original.reach(&client, flags.writable).await {
        output::aside(format_args!("  {line}"));
    }
    output::aside(format_args!("Against a quota it counts as one pod of the workload, and {WORKERS_TAKE}."));
    if cluster.rules().settings().mode == Mode::Audit {
        output::aside("Tailgate holds no pod in audit mode, so the run ends if one comes onto that GPU.");
    }
    ensure!(flags.yes || agrees()?, "nothing was started; --yes starts the copy without asking");

    let interrupt = super::interrupt()?;
    let copy = WorkloadCopy::new(client.clone(), original.clone(), loan, options);
    let ended = copy.run(plan, folder, progress::show(), interrupt).await?;
    let profiles = super::conclude(args, ended, folder).await?;
    gain::tell(args, cluster, &original, &profiles, folder)
}

fn agrees() -> std::io::Result<bool> {
    output::aside("Start it? [y/N]");
    let mut answer = String::new();
    std::io::stdin().read_line(&mut answer)?;
    Ok(matches!(&*answer.trim().to_lowercase(), "y" | "yes"))
}
