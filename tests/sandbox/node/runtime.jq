# From a container's configuration to three lines: a name for its record, the record, and the new configuration.

def lend($source; $destination):
  .mounts += [{type: "bind", source: $source, destination: $destination, options: ["bind", "ro"]}];

.annotations["io.kubernetes.cri.sandbox-uid"] as $pod
| .annotations["io.kubernetes.cri.container-name"] as $container
| ([.process.env[]? | select(startswith("NVIDIA_VISIBLE_DEVICES=")) | split("=")[1]] | last) as $gpus
| "\($pod).\($container // "")",
  {gpus: ($gpus // "" | split(",")), bundle: $bundle},
  (
    del(.linux.resources)
    # The agent finds a process's pod by this name. A kubelet that manages no control groups gives none.
    | .linux.cgroupsPath = "/kubepods/pod\($pod)/\($bundle | split("/") | last)"
    # It stands in for the GPUs' device files.
    | lend("/run/gpus"; "/run/gpus")
    | reduce (select($gpus) | "libnvidia-ml.so.1", "libcuda.so.1") as $library (
        .;
        lend("/mnt/driver/lib64/\($library)"; "/usr/lib/\($library)")
      )
  )
