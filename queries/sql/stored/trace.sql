-- One row per target at a traced step. Train rows are online losses, so they make no gap. It is not matched.
-- DuckDB takes any filter on Parquet to keep a fifth of the rows, and so would hold every target's identity in
-- memory to read one step. The join to a table of the steps shows it how few rows a step has.
create table traced_steps as select distinct step from stored_steps;

create view trace as
with identified as (
    select run, step, split, doc, pos, visible, target, rounded_loss, seen, sample, idx
    from stored_traced_targets
    join stored_trace using (sample, idx)
    join traced_steps using (step)
)

select
    run, step, split, doc, pos, visible, context, target, r, (rounded_loss / 512)::float as loss,
    coalesce(seen, r) as seen, r_target, unit, sample, idx,
    null::int16 as match, null::int16 as repeat, null::bool as leaked, null::bool as copied, null::int as bytes
from stored_traced_frequencies
join identified using (sample, idx)
