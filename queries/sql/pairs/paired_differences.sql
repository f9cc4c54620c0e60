-- The one paired comparison: a run's loss less another's on the very same targets, with intervals. `paired` names
-- a table of (run, other, step, split, grp, unit, loss, other_loss), where `other` and `grp` are of any type.
-- One row comes out per pair, step and `grp`, and `with_total` one more for all of them, where `is_total`.
create macro paired_differences(paired, with_total) as table
with units as (from paired_units(paired, with_total))

select
    compared.run.run, compared.run.other, step, compared.grp.level as grp, compared.grp.is_total,
    n_train, n_val, docs_train, docs_val,
    val_mean as val_delta, val_low as val_delta_low, val_high as val_delta_high, val_status as interval_status,
    gap as net_gap, gap_low as net_gap_low, gap_high as net_gap_high
from bootstrap(units) as compared
