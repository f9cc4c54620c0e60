-- Those `targets`, a table with `sample` and `idx`, that figures are made of: the ones outside leaked documents.
create macro clean(targets, matches) as table
with left_out as (
    select sample, idx
    from query_table(matches)
    semi join leaked_parts(matches) using (pool, part)
    where not getvariable('keep_leaked')
)

from query_table(targets)
anti join left_out using (sample, idx)
