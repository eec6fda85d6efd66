// How far a round takes each live ray. A run is up to TRAINING_STRIDE samples, and floats are summed run by run, so the
// number of runs in a round changes no result.

const MAX_RUNS_PER_ROUND = 16u;

// A few rays have ten times the samples of the others. They queue more runs as the others end, so they take few rounds.
// A round takes at most a quarter of the free slots for that, so that the later rounds fit too.
fn runs_per_round() -> u32 {
    let n_live = select(atomicLoad(&queue.n_live_rays), params.n_rays, queue.next_run == 0u);
    let n_rows = min(BUSY_ROWS, (arrayLength(&points) - queue.next_row) / 4u);
    let n_left = MAX_SAMPLES / TRAINING_STRIDE + 1u - queue.next_run;
    let most = select(min(MAX_RUNS_PER_ROUND, n_left), 1u, queue.is_overwritten == 1u);
    return clamp(n_rows / (TRAINING_STRIDE * max(n_live, 1u)), 1u, max(most, 1u));
}
