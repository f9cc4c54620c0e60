-- One row per target at a traced step. Train rows are online losses, so they make no gap.
create view trace as
select
    run, step, split, doc, pos, visible, context, target, r, (rounded_loss / 512)::float as loss,
    coalesce(seen, r) as seen, r_target, who.unit, sample, idx
from stored_trace
join stored_traced_targets as who using (sample, idx)
left join stored_traced_frequencies using (sample, idx)
