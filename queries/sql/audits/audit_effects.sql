-- The change in val loss with its paired interval, for each `grp` of a table like `audit_pairs` with units.
create macro audit_effects(paired) as table
select
    run, step, other.pathway, other.mode, grp, n_val as n_targets, docs_val as n_docs,
    val_delta as delta, val_delta_low as delta_low, val_delta_high as delta_high, interval_status,
    verdict(val_delta_low, val_delta_high, 'relied on', 'harmful', leaks) as verdict, leaks
from paired_differences(paired, false)
join stored_runs using (run)
