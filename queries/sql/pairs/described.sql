-- The rows of a table with `sample` and `idx`, and all that is known of each one's target.
create macro described(scored) as table
select
    given.*, doc, pos, visible, source, context, target, r, r_target, who.unit,
    match, repeat, leaked, copied, bytes
from query_table(scored) as given
join stored_targets as who using (sample, idx)
left join stored_frequencies using (sample, idx)
left join matched using (sample, idx)
left join document_sources using (sample, doc)
