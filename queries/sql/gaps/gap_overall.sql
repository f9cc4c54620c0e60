-- One row per run and probe step: the gap over all clean targets.
create view gap_overall as
with units as (
    select run, step, 0 as grp, split, unit, sum(ticks(loss)) as total, count(*) as n
    from stored_scores
    join clean(stored_targets, stored_matches) using (sample, idx)
    group by run, step, split, unit
)

select
    run, step, n_train, n_val, docs_train, docs_val, train_mean as train_loss,
    val_mean as val_loss, val_low, val_high, gap, gap_low, gap_high, effective_docs, gap_status as interval_status,
    old_probe, leaks
from bootstrap(units)
join stored_runs using (run)
order by run, step
