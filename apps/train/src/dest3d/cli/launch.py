"""Starting a command's processes: by itself, under torchrun, or under SLURM."""

import os

from lightning.fabric import Fabric
from lightning.fabric.plugins.environments import (
    ClusterEnvironment,
    LightningEnvironment,
    SLURMEnvironment,
    TorchElasticEnvironment,
)

from dest3d.cli.process import divide_cores
from dest3d.errors import UsageError


def new_fabric(accelerator: str, devices: int, nodes: int = 1) -> Fabric:
    """A Fabric that is yet to be launched. It refuses a job that has other processes than these."""
    divide_cores(devices)
    return Fabric(
        accelerator=accelerator,
        devices=devices,
        num_nodes=nodes,
        strategy="ddp" if devices * nodes > 1 else "auto",
        plugins=[_cluster(devices, nodes)],
    )


def _cluster(devices: int, nodes: int) -> ClusterEnvironment:
    asked = f"--devices {devices} and --nodes {nodes}"
    if TorchElasticEnvironment.detect():
        if (processes := int(os.environ["WORLD_SIZE"])) != devices * nodes:
            raise UsageError(
                f"torchrun started {processes} processes, which does not fit {asked}. "
                "Give its --nproc-per-node as --devices, and its --nnodes as --nodes"
            )
        return TorchElasticEnvironment()
    if not SLURMEnvironment.detect():
        return LightningEnvironment()

    tasks = int(os.environ["SLURM_NTASKS"])
    if tasks == nodes == 1:  # the one task starts the other processes itself
        return LightningEnvironment()
    is_even = (
        tasks == devices * nodes
        and int(os.environ.get("SLURM_NNODES", nodes)) == nodes
        and os.environ.get("SLURM_NTASKS_PER_NODE", str(devices)) == str(devices)
        and int(os.environ.get("SLURM_LOCALID", 0)) < devices
    )
    if not is_even:
        raise UsageError(
            f"This SLURM job has {tasks} tasks, which do not fit {asked}. Give its tasks on each "
            "node as --devices and its nodes as --nodes, or ask SLURM for one task"
        )
    if "SLURM_STEP_ID" not in os.environ:
        raise UsageError(
            f"This SLURM job has {tasks} tasks, but only one runs this command. "
            "Put srun before it, or ask SLURM for one task"
        )
    os.environ["SLURM_NTASKS_PER_NODE"] = str(devices)  # Lightning refuses --ntasks without it
    return SLURMEnvironment(auto_requeue=False)
