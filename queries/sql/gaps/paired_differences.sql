-- One row per pair, shared probe step and bin of r, and one with bin 'all': the run's loss less the other's
-- on the very same targets. `paired` is from `paired_losses`; `frequencies` is like `stored_frequencies`.
create macro paired_differences(paired, frequencies) as table
with by_bin as (
    select
        run, other, step, split, bin_of(r) as grp, unit,
        sum(ticks(loss) - ticks(other_loss)) as total, count(*) as n
    from query_table(paired)
    join query_table(frequencies) using (sample, idx)
    group by run, other, step, split, grp, unit
),

units as (
    select [by_bin.run, other] as run, step, coalesce(grp, -2) as grp, split, unit, sum(total) as total, sum(n) as n
    from by_bin
    group by by_bin.run, other, step, split, unit, rollup (by_bin.grp)
)

select
    run[1] as run, run[2] as other, step, bin, r_min, r_max, n_train, n_val, docs_train, docs_val,
    val_mean as val_delta, val_low as val_delta_low, val_high as val_delta_high, val_status as interval_status,
    gap as net_gap, gap_low as net_gap_low, gap_high as net_gap_high
from bootstrap(units)
join bins using (grp)
