#!/usr/bin/env bash
# Runs one evaluation as a Slurm array, with one shard of the views for each task. The first argument is the output
# folder, and the rest go to `raybatch eval`.
#
#   job=$(sbatch --parsable --array=0-7 --gpus=1 scripts/eval.sbatch out scenes/lego.toml --device gpu)
#   sbatch --dependency=afterok:$job --wrap 'raybatch merge out/shards/* --out out'
#
# After a failure or a time limit, submit both commands again. Finished views are kept. To rerun only some tasks
# of an array that counts from 0, give its original size: SHARDS=8 sbatch --array=2,5 ...
#SBATCH --job-name=raybatch
#SBATCH --array=0-3
#SBATCH --time=1:00:00
#SBATCH --requeue
set -euo pipefail
out=${1:?give the output folder, and then the arguments of raybatch eval}
shift
export RAYON_NUM_THREADS=${RAYON_NUM_THREADS:-${SLURM_CPUS_ON_NODE:-1}}
exec "${RAYBATCH:-raybatch}" eval "$@" --shard "auto${SHARDS:+/$SHARDS}" --resume --out "$out/shards/{shard}"
