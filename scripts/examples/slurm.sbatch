#!/bin/bash
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=4
#SBATCH --gpus-per-node=4
#SBATCH --cpus-per-task=8
#SBATCH --time=01:00:00
#SBATCH --requeue

# One task a GPU. The capture and --out must be on a file system that every node sees.
# A job that is pre-empted and requeued carries on from its last checkpoint.
srun --kill-on-bad-exit sim2real transfer capture --robot ur3e --out run \
  --a2c.environments 512 --steps 2000000
