-- One row per run, probe step and bin of r: the gap with its interval, and each split's loss quantiles.
create view gap_by_bin as
with scored_once as materialized (select run, step, split, unit, r, loss from counted_losses),

sums as (from as_sums(scored_once)),  -- the quantiles need the rows, so stored sums would save nothing

by_split as (
    select run, step, bin_of(r) as grp, split, quantile_cont(loss, [0.1, 0.5, 0.9]) as quantiles
    from scored_once
    group by run, step, grp, split
),

spread as (
    select
        run, step, bin,
        any_value(quantiles) filter (split = 'train') as train,
        any_value(quantiles) filter (split = 'val') as val
    from by_split
    join bins using (grp)
    group by run, step, bin
)

select
    gaps.* exclude (old_probe, leaks),
    train[1] as train_p10, train[2] as train_p50, train[3] as train_p90,
    val[1] as val_p10, val[2] as val_p50, val[3] as val_p90, old_probe, leaks
from binned_gaps(sums) as gaps
join spread using (run, step, bin)
order by run, step, r_min
