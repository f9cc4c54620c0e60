-- One row per run, probe step and exact r, where train r meets val r - 1.
create view aligned_gap_by_frequency as
from exact_gaps(aligned_sums)
order by run, step, r
