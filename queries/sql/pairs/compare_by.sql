-- One row per pair, probe step and `level` of the column named `factor`, for a table like `beside_control`.
-- `contribution` is the level's part of the whole val difference. Leaked documents count only by `leaked`.
create macro compare_by(paired, factor) as table
with valued as materialized (
    select run, other, step, split, unit, loss, other_loss, columns(lambda name: lower(name) = lower(factor)) as value
    from query_table(paired)
    where lower(factor) = 'leaked' or (sample, idx) not in (select (sample, idx) from left_out(stored_matches))
),

levels as (select value, level_of(lower(factor), value) as grp from (select distinct value from valued)),

grouped as (
    select run, other, step, split, grp, unit, loss, other_loss
    from valued
    join levels on valued.value is not distinct from levels.value
)

select
    run, other, step, grp.level, grp.rank, compared.* exclude (run, other, step, grp, is_total),
    val_delta * n_val / sum(n_val) over (partition by run, other, step) as contribution, leaks
from paired_differences(grouped, false) as compared
left join (select run, leaks from stored_runs) using (run)
order by run, other, step, grp.rank, grp.level
