-- The change in val loss with its paired interval, for each `grp` of a table like `audit_losses`.
create macro audit_effects(changes) as table
with units as (
    select [run, pathway, mode] as audit, step, grp, 'val' as split, unit, sum(change) as total, count(*) as n
    from query_table(changes)
    group by audit, step, grp, unit
),

renamed as (select * rename (audit as run) from units)

select
    run[1] as run, step, run[2] as pathway, run[3] as mode, grp, n_val as n_targets, docs_val as n_docs,
    val_mean as delta, val_low as delta_low, val_high as delta_high, val_status as interval_status,
    verdict(val_low, val_high, 'relied on', 'harmful') as verdict
from bootstrap(renamed)
