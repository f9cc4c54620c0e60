-- One row per run, probe step and exact r. r is NULL for targets too near the start of their document.
create view gap_by_frequency as
from exact_gaps(unit_sums)
order by run, step, r
