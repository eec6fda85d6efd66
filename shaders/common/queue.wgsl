// The state of a batch's rounds, which is bound as `queue`, and the list of rays that are still live.
//
// Rays are listed in groups of 64, so that neighbours stay in one workgroup. Once a level's last ray has ended, the
// list is empty and no stage runs a thread.

struct RayGroup {
    // These are the entries at this index in two lists: that of the even rounds, and that of the odd ones.
    listed: array<u32, 2>,
    // The last round for which the group with this index was listed.
    round: atomic<u32>,
}

// The first four fields are `QueueLengths`, as the stages that only read see them.
struct Queue {
    n_rows: u32,
    n_colours: atomic<u32>,
    is_given: u32,
    n_pushed: atomic<u32>,
    progress: Progress,
    // This counts on through all levels and batches.
    round: u32,
    // These count what has been listed for the next round.
    n_rays_pushed: atomic<u32>,
    n_groups_pushed: atomic<u32>,
    groups: array<RayGroup>,
}

// The ray of a thread, in a dispatch that has a workgroup for each listed group.
fn live_ray(thread: u32) -> u32 {
    return 64u * queue.groups[thread / 64u].listed[queue.round % 2u] + thread % 64u;
}

// Lists a ray for the next round. Returns the number of rays that were listed before it.
fn keep_live(ray: u32) -> u32 {
    let next = queue.round + 1u;
    if atomicExchange(&queue.groups[ray / 64u].round, next) != next {
        queue.groups[atomicAdd(&queue.n_groups_pushed, 1u)].listed[next % 2u] = ray / 64u;
    }
    return atomicAdd(&queue.n_rays_pushed, 1u);
}
