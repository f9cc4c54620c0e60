-- One row per target at a traced step. Train rows are online losses, so they make no gap.
-- Taken in the order written, each join holds the scores in memory, which suits a query of a few steps.
create view trace as
with identified as (
    select run, step, split, doc, pos, visible, target, rounded_loss, seen, sample, idx
    from stored_traced_targets
    join stored_trace using (sample, idx)
)

select
    run, step, split, doc, pos, visible, context, target, r, (rounded_loss / 512)::float as loss,
    coalesce(seen, r) as seen, r_target, unit, sample, idx
from stored_traced_frequencies
join identified using (sample, idx)
