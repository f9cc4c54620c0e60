-- One row per run with a control and a count baseline, and probe step: val losses on the targets that all scored.
-- `val_delta` is the run's less the mixture's. A memory is worth its weights only where that is below zero.
create view versus_counts as
with paired as materialized (
    select mixed.*, unit, 0 as grp
    from counts_pairs as mixed
    join clean(stored_targets, stored_matches) using (sample, idx)
),

means as (
    select
        run, step,
        nats(sum(ticks(loss)), count(*)) as val_loss,
        nats(sum(ticks(control_loss)), count(*)) as control_loss,
        nats(sum(ticks(counts_loss)), count(*)) as counts_loss,
        nats(sum(ticks(other_loss)), count(*)) as mixture_loss,
        nats(sum(ticks(weight)), count(*)) as weight
    from paired
    group by run, step
)

select
    run, step, n_val, docs_val, val_loss, control_loss, counts_loss, mixture_loss, weight,
    val_delta, val_delta_low, val_delta_high, interval_status, confounds, leaks
from paired_differences(paired, false)
join means using (run, step)
join stored_controls using (run)
join stored_runs using (run)
order by run, step
