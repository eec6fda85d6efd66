//! `--shard`, and the variables by which a scheduler tells a process which one it is.

use std::path::{Path, PathBuf};

use clap::Args;

use crate::error::{Error, Result};
use crate::report::Shard;

const PLACEHOLDER: &str = "{shard}";

#[derive(Args, Clone, Default)]
#[command(next_help_heading = "Output")]
pub(in crate::cli) struct ShardArgs {
    /// Keep the views that an earlier run in --out finished, and render the rest
    #[arg(long)]
    pub resume: bool,
    /// Take every N-th view starting at I; `merge` joins the shards. `auto` gets I and N from Slurm, and `auto/N` gets
    /// I from Slurm or Kubernetes. {shard} in --out is replaced by I
    #[arg(long, value_name = "I/N", value_parser = parse)]
    shard: Option<WantedShard>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum WantedShard {
    Given(Shard),
    Auto { count: Option<usize> },
}

impl ShardArgs {
    /// Returns the shard and its output folder.
    pub fn shard(&self, out: &Path) -> Result<(Option<Shard>, PathBuf)> {
        let shard = match self.shard {
            None if out.to_string_lossy().contains(PLACEHOLDER) => {
                return Err(Error::usage(format!("--out has {PLACEHOLDER} in it"), "pass --shard, or leave that out"));
            }
            None => return Ok((None, out.to_owned())),
            Some(WantedShard::Given(shard)) => shard,
            Some(WantedShard::Auto { count }) => from_scheduler(count, |name| std::env::var(name).ok())?,
        };
        log::info!("this is shard {shard}");
        let folder = out.to_str().map(|out| out.replace(PLACEHOLDER, &shard.index.to_string()));
        Ok((Some(shard), folder.map_or(out.to_owned(), PathBuf::from)))
    }
}

fn parse(text: &str) -> Result<WantedShard, &'static str> {
    let number = |text: &str| text.trim().parse::<u32>().ok().map(|number| number as usize);
    let wanted = match text.split_once('/') {
        None => (text == "auto").then_some(WantedShard::Auto { count: None }),
        Some(("auto", count)) => number(count).filter(|&count| count > 0).map(|n| WantedShard::Auto { count: Some(n) }),
        Some((index, count)) => (number(index).zip(number(count)).filter(|(index, count)| index < count))
            .map(|(index, count)| WantedShard::Given(Shard { index, count })),
    };
    wanted.ok_or("write I/N with I from 0 to N - 1, such as 0/4, or auto, or auto/N")
}

fn from_scheduler(stated_count: Option<usize>, variable: impl Fn(&str) -> Option<String>) -> Result<Shard> {
    let refuse = |cause: String| Error::usage(cause, "pass --shard I/N, or auto/N where tasks count from 0");
    let number = |name: &str| -> Result<Option<usize>> {
        let parse = |text: String| text.trim().parse::<u32>().map_err(|_| refuse(format!("{name} is `{text}`")));
        Ok(variable(name).filter(|text| !text.is_empty()).map(parse).transpose()?.map(|number| number as usize))
    };
    let rank = number("SLURM_PROCID")?;
    // Only `srun` sets this. SLURM_NTASKS would not do: a batch script has that too, though it is one process.
    let n_ranks = number("SLURM_STEP_NUM_TASKS")?;
    let (index, count) = if let Some(id) = number("SLURM_ARRAY_TASK_ID")? {
        let (index, count) = match stated_count {
            Some(_) => (id, None),
            None => {
                let of_array = |name: &str| number(&format!("SLURM_ARRAY_TASK_{name}"));
                place_in_array(id, [of_array("MIN")?, of_array("MAX")?, of_array("STEP")?, of_array("COUNT")?])
                    .ok_or_else(|| refuse("the ids of Slurm's array are not evenly spaced".into()))?
            }
        };
        let (rank, n_ranks) = rank.zip(n_ranks).unwrap_or((0, 1));
        (index * n_ranks + rank, count.map(|count| count * n_ranks))
    } else if let Some(rank) = rank {
        if n_ranks.is_none() && variable("SLURM_JOB_ID").is_some() {
            log::warn!("this was not started by `srun`, so nothing may be running the other shards");
        }
        (rank, n_ranks.or(number("SLURM_NTASKS")?))
    } else if let Some(index) = number("JOB_COMPLETION_INDEX")? {
        // Kubernetes does not tell a pod how many there are, so a manifest has to.
        (index, number("JOB_COMPLETIONS")?)
    } else {
        let cause = "--shard auto found none of SLURM_ARRAY_TASK_ID, SLURM_PROCID and JOB_COMPLETION_INDEX";
        return Err(Error::usage(cause, "run it under Slurm or in a Kubernetes indexed Job, or pass --shard I/N"));
    };
    match stated_count.or(count) {
        Some(count) if index < count => Ok(Shard { index, count }),
        Some(count) => Err(refuse(format!("the scheduler makes this shard {index} of {count}"))),
        None => Err(refuse("the scheduler does not say how many shards there are".into())),
    }
}

/// Returns the task's index and the number of tasks, or `None` if the array's ids are not evenly spaced.
fn place_in_array(id: usize, [first, last, step, count]: [Option<usize>; 4]) -> Option<(usize, Option<usize>)> {
    let (first, step) = (first.unwrap_or(0), step.unwrap_or(1).max(1));
    let place = |id: usize| id.checked_sub(first).filter(|offset| offset % step == 0).map(|offset| offset / step);
    let spanned = last.and_then(place).map(|last| last + 1);
    let is_even = count.zip(spanned).is_none_or(|(count, spanned)| count == spanned);
    place(id).filter(|_| is_even).map(|index| (index, count.or(spanned)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shard(stated_count: Option<usize>, variables: &str) -> Option<String> {
        let variables = variables.replace("A_", "SLURM_ARRAY_TASK_");
        let find =
            |name: &str| variables.split(' ').find_map(|it| it.strip_prefix(&format!("{name}=")).map(Into::into));
        from_scheduler(stated_count, find).ok().map(|shard| shard.to_string())
    }

    #[test]
    fn schedulers_give_the_shard() {
        for (count, variables, want) in [
            (None, "A_ID=2 A_COUNT=3", "2/3"),
            (None, "A_ID=3 A_MIN=1 A_MAX=3 A_STEP=1 A_COUNT=3", "2/3"),
            (None, "A_ID=14 A_MIN=10 A_MAX=16 A_STEP=2 A_COUNT=4", "2/4"),
            (None, "A_ID=1 A_COUNT=3 SLURM_PROCID=0 SLURM_NTASKS=8", "1/3"),
            (None, "A_ID=1 A_COUNT=3 SLURM_PROCID=1 SLURM_STEP_NUM_TASKS=2", "3/6"),
            (None, "SLURM_PROCID=1 SLURM_NTASKS=4", "1/4"),
            (None, "SLURM_PROCID=1 SLURM_NTASKS=4 SLURM_STEP_NUM_TASKS=2", "1/2"),
            (None, "JOB_COMPLETION_INDEX=1 JOB_COMPLETIONS=5", "1/5"),
            (Some(5), "JOB_COMPLETION_INDEX=4", "4/5"),
            (Some(8), "A_ID=5 A_MIN=5 A_MAX=5 A_COUNT=1", "5/8"),
        ] {
            assert_eq!(shard(count, variables).as_deref(), Some(want), "{variables}");
        }
        for variables in
            ["", "JOB_COMPLETION_INDEX=1", "A_ID=x", "A_ID=3 A_COUNT=3", "A_ID=1 A_MIN=1 A_MAX=7 A_COUNT=3"]
        {
            assert_eq!(shard(None, variables), None, "{variables}");
        }
    }

    #[test]
    fn an_index_must_be_below_its_count() {
        assert_eq!(parse("2/3"), Ok(WantedShard::Given(Shard { index: 2, count: 3 })));
        assert!(["3/3", "0/0", "-1/2", "1", "auto/0", "a/b"].iter().all(|text| parse(text).is_err()));
    }
}
