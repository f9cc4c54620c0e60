-- Rows of a run, probe step, split, unit and exact r: the summed integer losses of `n` clean targets. Several may
-- share all five. A large run has stored its `sums`; of any other, each of the `unsummed` scores is a row.
create macro clean_sums(sums, unsummed, frequencies, matches) as table
select run, step, split, unit, r, total, n
from query_table(sums)
union all
select run, step, split, unit, r, ticks(loss) as total, 1 as n
from query_table(unsummed)
join clean(frequencies, matches) using (sample, idx)
