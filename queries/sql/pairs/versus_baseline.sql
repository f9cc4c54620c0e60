-- One row per run with a count baseline, and probe step: its val loss against that of the counts alone.
create view versus_baseline as
with paired as materialized (
    select run, 'baseline' as other, step, split, 0 as grp, unit, scores.loss, baseline.loss as other_loss
    from stored_scores as scores
    join (select run, sample, idx, loss from stored_baselines) as baseline using (run, sample, idx)
    join clean(stored_targets, stored_matches) using (sample, idx)
    where split = 'val'
),

means as (select run, step, nats(sum(ticks(loss)), count(*)) as val_loss from paired group by run, step)

select
    run, step, n_val, docs_val, val_loss, val_loss - val_delta as counts_loss,
    val_delta, val_delta_low, val_delta_high, interval_status, leaks
from paired_differences(paired, false)
join means using (run, step)
join stored_runs using (run)
order by run, step
