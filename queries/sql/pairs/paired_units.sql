-- The rows of `paired_differences`, summed into the bootstrap's units.
create macro paired_units(paired_rows, with_total) as table
with by_group as (
    select run, other, step, split, grp, unit, sum(ticks(loss) - ticks(other_loss)) as total, count(*) as n
    from query_table(paired_rows)
    group by run, other, step, split, grp, unit
)

select
    {run: by_group.run, other: other} as run, step,
    {level: by_group.grp, is_total: grouping(by_group.grp) = 1} as grp,
    split, unit, sum(total) as total, sum(n) as n
from by_group
group by by_group.run, other, step, split, unit, rollup (by_group.grp)
having with_total or grouping(by_group.grp) = 0
