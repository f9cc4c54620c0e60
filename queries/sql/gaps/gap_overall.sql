-- One row per run and probe step: the gap over all clean targets.
create view gap_overall as
with uncounted as (select sample, idx, unit, null::bigint as r from stored_targets),  -- a curriculum has no r

units as (
    select run, step, 0 as grp, split, unit, sum(total) as total, sum(n) as n
    from clean_sums(stored_unit_sums, stored_unsummed_scores, uncounted, stored_matches)
    group by run, step, split, unit
)

select
    run, step, n_train, n_val, docs_train, docs_val, train_mean as train_loss,
    val_mean as val_loss, val_low, val_high, gap, gap_low, gap_high, effective_docs, gap_status as interval_status,
    old_probe, leaks
from bootstrap(units)
join stored_runs using (run)
order by run, step
