-- One row per run with a control and probe step: the val difference on just the targets that are not copied text.
-- A document can be nearly half copied and still be clean, so a gain that is gone here is no gain.
create view without_copies as
with paired as (
    select scored.*, unit, 0 as grp
    from control_pairs as scored
    join uncopied(stored_targets, stored_matches) using (sample, idx)
    where split = 'val'
)

select run, step, n_val, docs_val, val_delta, val_delta_low, val_delta_high, interval_status
from paired_differences(paired, false)
order by run, step
