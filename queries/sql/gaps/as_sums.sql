-- A table like `counted_losses` in the shape of `unit_sums`, with a row for each target.
create macro as_sums(scored) as table
select run, step, split, unit, r, ticks(loss) as total, 1 as n
from query_table(scored)
