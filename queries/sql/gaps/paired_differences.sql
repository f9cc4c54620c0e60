-- `pairs` names a table of (run, other). One row per pair, shared probe step and bin of r, and one with
-- bin 'all': the run's loss less the other's on the very same targets.
create macro paired_differences(pairs) as table
with by_bin as (
    select run, step, sample, split, bin_of(r) as grp, unit, sum(ticks(loss)) as total, count(*) as n
    from counted_losses
    group by run, step, sample, split, grp, unit
),

sums as materialized (
    select run, step, sample, split, coalesce(grp, -2) as grp, unit, sum(total) as total, sum(n) as n
    from by_bin
    group by run, step, sample, split, unit, rollup (grp)
),

units as (
    select
        [pair.run, pair.other] as run, ours.step, ours.grp, ours.split, ours.unit,
        sum(ours.total - theirs.total) as total, sum(ours.n) as n
    from query_table(pairs) as pair
    join sums as ours on ours.run = pair.run
    join sums as theirs
        on theirs.run = pair.other
        and (theirs.step, theirs.sample, theirs.grp, theirs.unit) = (ours.step, ours.sample, ours.grp, ours.unit)
    group by pair.run, pair.other, ours.step, ours.grp, ours.split, ours.unit
)

select
    run[1] as run, run[2] as other, step, bin, r_min, r_max, n_train, n_val, docs_train, docs_val,
    val_mean as val_delta, val_low as val_delta_low, val_high as val_delta_high, val_status as interval_status,
    gap as net_gap, gap_low as net_gap_low, gap_high as net_gap_high
from bootstrap(units)
join bins using (grp)
